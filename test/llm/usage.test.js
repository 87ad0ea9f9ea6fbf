import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { MemberScanner } from '../../src/llm/members.js';
import { anthropicMessages, gemini, openaiChat, openaiResponses, sse } from '../support/llm-replies.js';
import {
  CHAT,
  charged,
  contents,
  EMBEDDINGS,
  GEMINI,
  MESSAGES,
  messages,
  meter,
  RESPONSES,
  units,
} from './calls.js';

const actual = (url, body) => meter(url, body, { charge: 'actual' });
const chat = await actual(CHAT, { messages });
const responses = await actual(RESPONSES, { input: 'Hi' });
const claude = await actual(MESSAGES, { model: 'claude-sonnet-5', max_tokens: 400, messages });
const google = await actual(`${GEMINI}:streamGenerateContent`, { contents });

const json = (value) => [JSON.stringify(value)];
const cutAt = (whole, cuts) =>
  [0, ...cuts.map((cut) => cut % whole.length).sort((a, b) => a - b)].map((start, index, starts) =>
    whole.slice(start, starts[index + 1]),
  );
const anyCuts = fc.array(fc.nat(), { maxLength: 40 });

describe.each([
  ['OpenAI chat', chat, openaiChat(30, 70), '"total_tokens":100}}'],
  ['OpenAI responses', responses, openaiResponses(30, 70), '"total_tokens":100}}}'],
  ['Anthropic', claude, anthropicMessages(30, 70), '"output_tokens":70}}'],
  ['Gemini', google, gemini(30, 70), '"totalTokenCount":100}}'],
])('%s', (_name, metering, reply, endOfUsage) => {
  const stream = sse(reply.events).join('');

  test.each([
    ['JSON', JSON.stringify(reply.json)],
    ['indented JSON after blanks', `\uFEFF\n  \n${JSON.stringify(reply.json, null, 2)}\n`],
    ['a stream', stream],
    ['a stream with CRLF and comments', `: waiting\n\n${stream}`.replaceAll('\n', '\r\n')],
    ['a stream without its last blank line', stream.trimEnd()],
  ])('settles from %s, however it is chunked', (_form, text) => {
    const bytes = Buffer.from(text);
    expect(
      charged(
        metering,
        [...bytes].map((byte) => Uint8Array.of(byte)),
      ),
    ).toEqual(units(30, 70));
    const property = fc.property(anyCuts, (cuts) => {
      expect(charged(metering, cutAt(bytes, cuts))).toEqual(units(30, 70));
    });
    fc.assert(property, { seed: 2 });
  });

  test('a body that is cut anywhere before its final usage keeps the reservation', () => {
    const whole = JSON.stringify(reply.json);
    const upToUsage = stream.slice(0, stream.lastIndexOf(endOfUsage) + endOfUsage.length);
    for (const text of [whole, upToUsage]) {
      for (let length = 0; length < text.length; length++) {
        expect(charged(metering, [text.slice(0, length)])).toBeUndefined();
      }
      expect(charged(metering, [text])).toEqual(units(30, 70));
    }
  });

  test.each([
    ['data: {"error":{"message":"overloaded"}}\n\n'],
    ['data: {"type":"error","code":"server_error"}\n\n'],
    ['event: error\ndata: overloaded\n\n'],
  ])('a stream with the error event %j keeps the reservation', (error) => {
    expect(charged(metering, sse(reply.events).toSpliced(1, 0, error))).toBeUndefined();
  });

  test('damaged bytes never throw, and never give an amount that is not a count', () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.constantFrom(...Buffer.from('{}[]",:\\\n-e.9\xff'))));
    const property = fc.property(
      fc.constantFrom(stream, json(reply.json)[0]),
      damage,
      anyCuts,
      (text, hits, cuts) => {
        const bytes = Buffer.from(text);
        for (const [at, byte] of hits) bytes[at % bytes.length] = byte;
        const amounts = Object.values(charged(metering, cutAt(bytes, cuts)) ?? {});
        return amounts.every((amount) => Number.isInteger(amount) && amount >= 0);
      },
    );
    fc.assert(property, { seed: 3, numRuns: 1000 });
  });
});

describe('usage as servers report it', () => {
  const running = (output, finish_reason) => ({
    choices: [{ delta: {}, finish_reason }],
    usage: { prompt_tokens: 30, completion_tokens: output },
  });
  const thinking = {
    promptTokenCount: 20,
    toolUsePromptTokenCount: 10,
    candidatesTokenCount: 5,
    thoughtsTokenCount: 65,
  };
  const { json: response } = openaiResponses(30, 70);

  test.each([
    ["Gemini's stream as a JSON array", google, json(gemini(30, 70).events), units(30, 70)],
    ["Gemini's thoughts and tool prompts", google, json({ usageMetadata: thinking }), units(30, 70)],
    [
      'a prompt that Gemini blocked',
      google,
      sse([{ promptFeedback: { blockReason: 'SAFETY' }, usageMetadata: { promptTokenCount: 30 } }]),
      units(30, 0),
    ],
    ['running totals with no [DONE]', chat, sse([running(1, null), running(70, 'stop')]), units(30, 70)],
    [
      'running totals up to [DONE]',
      chat,
      sse([running(1, null), running(70, null), '[DONE]']),
      units(30, 70),
    ],
    [
      'reasoning that is only in the total',
      chat,
      json({ usage: { prompt_tokens: 30, completion_tokens: 5, total_tokens: 100 } }),
      units(30, 70),
    ],
    ['a total alone', chat, json({ usage: { total_tokens: 100 } }), units(100, 0)],
    [
      'a response that hit its cap',
      responses,
      sse([{ type: 'response.incomplete', response }]),
      units(30, 70),
    ],
  ])('settles from %s', (_name, metering, chunks, amounts) => {
    expect(charged(metering, chunks)).toEqual(amounts);
  });

  test.each([
    ['a chat stream without include_usage', chat, sse(openaiChat(30, 70).events.toSpliced(-2, 1))],
    ['running totals that break off', chat, sse([running(1, null), running(2, null)])],
    ['an array that breaks off', google, [json(gemini(30, 70).events)[0].slice(0, -1)]],
    ['an array that ends in an error', google, json([gemini(30, 70).events[0], { error: { code: 503 } }])],
    ['a failed response', responses, sse([{ type: 'response.failed', response }])],
    ['a failed response in JSON', responses, json({ ...response, error: { code: 'server_error' } })],
    ['a background response', responses, json({ status: 'queued', usage: null })],
    ['counts of zero', chat, json(openaiChat(0, 0).json)],
    ['counts that are not numbers', chat, json({ usage: { prompt_tokens: '30', total_tokens: -1 } })],
    ["usage inside the model's answer", chat, json({ choices: [openaiChat(1, 1).json], text: '"usage":{}' })],
    ['a page of HTML', chat, ['<html>{"usage":{"prompt_tokens":1}}</html>']],
  ])('keeps the reservation after %s', (_name, metering, chunks) => {
    expect(charged(metering, chunks)).toBeUndefined();
  });
});

describe('large bodies', () => {
  function* repeated(start, piece, times, end) {
    const bytes = Buffer.from(piece);
    yield start;
    for (let index = 0; index < times; index++) yield bytes;
    yield end;
  }

  test('an embeddings response longer than any string can be still settles', async () => {
    const row = `{"object":"embedding","embedding":"${'QUJD'.repeat(16_384)}"},`;
    const body = repeated('{"data":[', row, 8200, '{}],"usage":{"prompt_tokens":900,"total_tokens":900}}');
    expect(charged(await actual(EMBEDDINGS, { input: 'Hi' }), body)).toEqual(units(900, 0));
  });

  test('an event of 10 MB is read, and one of 40 MB is dropped with the reservation kept', () => {
    const end = `",${JSON.stringify(gemini(30, 70).json).slice(1)}\n\n`;
    const event = (megabytes) => repeated('data: {"image":"', 'A'.repeat(1e6), megabytes, end);
    expect(charged(google, event(10))).toEqual(units(30, 70));
    expect(charged(google, event(40))).toBeUndefined();
  });
});

test('the member scanner agrees with JSON.parse on any object, in any chunks', () => {
  const awkward = fc.string({ unit: fc.constantFrom(...'"\\{}[],: a\n世') });
  const objects = fc.dictionary(
    awkward,
    fc.oneof(awkward, fc.jsonValue(), fc.array(fc.dictionary(awkward, awkward))),
  );
  const property = fc.property(
    fc.oneof(objects, fc.array(objects)),
    fc.nat(2),
    anyCuts,
    (value, indent, cuts) => {
      const text = JSON.stringify(value, null, indent);
      const members = [];
      const scanner = new MemberScanner((member) => members.push(...Object.entries(member)));
      for (const piece of cutAt(text, cuts)) scanner.feed(piece);
      expect(members).toEqual([JSON.parse(text)].flat().flatMap(Object.entries));
      expect(scanner.complete).toBe(true);
    },
  );
  fc.assert(property, { seed: 4, numRuns: 500 });
});

describe('what a call is charged', () => {
  const countTokens = () => 50;
  const capped = { messages, max_tokens: 400 };
  const AZURE = 'https://x.openai.azure.com/openai/deployments/d/chat/completions';
  const GATEWAY = 'http://localhost:4000/v1';
  const [REAL, KEPT] = [units(30, 70), units(50, 400)];

  test.each([
    ['OpenAI keeps the cap', CHAT, capped, openaiChat, undefined, KEPT],
    [
      'OpenAI has no cap to keep if none is stated',
      CHAT,
      { messages },
      openaiChat,
      undefined,
      { ...REAL, 'input-tokens': 50 },
    ],
    ['Azure keeps the cap', AZURE, capped, openaiChat, undefined, KEPT],
    ['Azure keeps our default too', AZURE, { messages }, openaiChat, undefined, units(50, 1024)],
    ['Anthropic charges real use', MESSAGES, capped, anthropicMessages, undefined, REAL],
    [
      'so does Claude behind a gateway',
      `${GATEWAY}/messages`,
      { ...capped, model: 'claude-sonnet-5' },
      anthropicMessages,
      undefined,
      REAL,
    ],
    ['Gemini charges real use', `${GEMINI}:generateContent`, { contents }, gemini, undefined, REAL],
    [
      'so does Gemini behind a gateway',
      `${GATEWAY}/models/gemini-3:generateContent`,
      { contents },
      gemini,
      undefined,
      REAL,
    ],
    [
      "an unknown server with OpenAI's API gets no refund",
      `${GATEWAY}/chat/completions`,
      { ...capped, model: 'claude' },
      openaiChat,
      undefined,
      KEPT,
    ],
    [
      "nor one with Anthropic's API",
      `${GATEWAY}/messages`,
      { ...capped, model: 'gpt-5' },
      anthropicMessages,
      undefined,
      KEPT,
    ],
    ["'actual' overrides OpenAI's default", CHAT, capped, openaiChat, 'actual', REAL],
    ["'reserved' overrides Anthropic's default", MESSAGES, capped, anthropicMessages, 'reserved', KEPT],
  ])('%s', async (_name, url, body, reply, charge, amounts) => {
    expect(charged(await meter(url, body, { countTokens, charge }), json(reply(30, 70).json))).toEqual(
      amounts,
    );
  });

  test('usage above the reservation is charged even where nothing is refunded', async () => {
    const metering = await meter(CHAT, capped, { countTokens, charge: 'reserved' });
    expect(charged(metering, json(openaiChat(9000, 70).json))).toEqual({ ...units(9000, 400), tokens: 9070 });
  });

  test.each([
    ['claude-sonnet-5', MESSAGES, 230],
    ['claude-3-5-haiku-latest', MESSAGES, 5230],
    ['kimi', `${GATEWAY}/messages`, 5230],
  ])(
    'cache writes count, and cache reads unless they are known to be free: %s',
    async (model, url, input) => {
      const reply = anthropicMessages(30, 70, {
        cache_creation_input_tokens: 200,
        cache_read_input_tokens: 5000,
      });
      const metering = await actual(url, { ...capped, model });
      expect(charged(metering, json(reply.json))).toEqual(units(input, 70));
      expect(charged(metering, sse(reply.events))).toEqual(units(input, 70));
    },
  );
});
