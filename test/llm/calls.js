import { llm } from '../../src/llm/index.js';

export const CHAT = 'https://api.openai.com/v1/chat/completions';
export const RESPONSES = 'https://api.openai.com/v1/responses';
export const EMBEDDINGS = 'https://api.openai.com/v1/embeddings';
export const MESSAGES = 'https://api.anthropic.com/v1/messages';
export const GEMINI = 'https://generativelanguage.googleapis.com/v1beta/models/gemini-2.5-flash';

export const messages = [{ role: 'user', content: 'Hello' }];
export const contents = [{ parts: [{ text: 'Hello' }] }];

export const units = (input, output) => ({
  tokens: input + output,
  'input-tokens': input,
  'output-tokens': output,
});

/** Shows the meter a POST. Nothing is sent. */
export function meter(url, body, options = {}, request = {}) {
  return llm(options).meter({
    method: 'POST',
    url: new URL(url),
    headers: new Headers(),
    body: JSON.stringify(body),
    ...request,
  });
}

/** What a call counts for once `chunks` (text or bytes) have passed, or `undefined` if it is not settled. */
export function charged(metering, chunks) {
  const reader = metering.read(new Headers());
  for (const chunk of chunks) reader.push(typeof chunk === 'string' ? Buffer.from(chunk) : chunk);
  const settled = reader.end(metering.estimate);
  return settled && { ...metering.estimate, ...settled };
}
