// One process of `runBatch`. It calls until it is killed.
import { once } from 'node:events';
import OpenAI from 'openai';
import { createLimiter, wrapFetch } from 'paceline';
import { llm } from 'paceline/llm';

const CALLERS = 50;
const { url, store, charge, limits } = JSON.parse(process.argv[2]);
const openai = new OpenAI({
  baseURL: `${url}/v1`,
  apiKey: 'test',
  defaultHeaders: { 'x-sender': String(process.pid) },
  fetch: wrapFetch(createLimiter({ name: 'batch', limits, store }), llm({ charge })),
  maxRetries: 0,
  timeout: 2 ** 31 - 1,
});
// Reserves 460 tokens: 60 for the prompt, and the cap.
const request = { model: 'm', max_tokens: 400, messages: [{ role: 'user', content: 'word '.repeat(44) }] };

process.on('disconnect', () => process.exit());
process.send('ready');
await once(process, 'message');
await Promise.all(
  Array.from({ length: CALLERS }, async () => {
    for (;;) await openai.chat.completions.create(request);
  }),
);
