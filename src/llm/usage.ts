import { createParser } from 'eventsource-parser';
import { asArray, asCount, asObject, type JsonObject, parseObject } from './json.js';
import { MemberScanner } from './members.js';

export interface Tokens {
  input: number;
  output: number;
}

export interface Usage extends Tokens {
  /** Input that was read from Anthropic's prompt cache. It is not part of `input`. */
  cacheReads?: number;
}

/** Where a provider reports usage. An event is one of a stream, or one member of a JSON response. */
export interface UsageFormat {
  /** The counts in an event. They are running totals, so later ones replace earlier ones. */
  find(event: JsonObject): unknown;
  /** Whether an event shows that the stream's counts are final. */
  isLast(event: JsonObject): boolean;
  total(counts: Counts): Usage | undefined;
}

type Counts = Readonly<Record<string, number>>;

/** Some servers leave reasoning out of their output count, but not out of their total. */
function withTotal(input: number | undefined, output = 0, total = 0): Usage | undefined {
  if (input === undefined) return total > 0 ? { input: total - Math.min(output, total), output } : undefined;
  return { input, output: Math.max(output, total - input) };
}

export const OPENAI_USAGE: UsageFormat = {
  find: (event) => event.usage,
  // Some compatible servers send running totals with every chunk, and some send no [DONE].
  isLast: (event) =>
    Boolean(event.usage) && asArray(event.choices).every((choice) => asObject(choice).finish_reason),
  total: (counts) => withTotal(counts.prompt_tokens, counts.completion_tokens, counts.total_tokens),
};

export const RESPONSES_USAGE: UsageFormat = {
  find: (event) => event.usage ?? asObject(event.response).usage,
  isLast: (event) => event.type === 'response.completed' || event.type === 'response.incomplete',
  total: (counts) => withTotal(counts.input_tokens, counts.output_tokens, counts.total_tokens),
};

export const ANTHROPIC_USAGE: UsageFormat = {
  find: (event) => event.usage ?? asObject(event.message).usage,
  isLast: (event) => event.type === 'message_delta' && Boolean(event.usage),
  total: ({ input_tokens: input, output_tokens: output, ...cache }) =>
    input === undefined || output === undefined
      ? undefined
      : {
          input: input + (cache.cache_creation_input_tokens ?? 0),
          output,
          cacheReads: cache.cache_read_input_tokens ?? 0,
        },
};

export const GEMINI_USAGE: UsageFormat = {
  find: (event) => event.usageMetadata,
  isLast: (event) =>
    Boolean(asObject(event.promptFeedback).blockReason) ||
    asArray(event.candidates).some((candidate) => asObject(candidate).finishReason),
  total: (counts) =>
    counts.promptTokenCount === undefined
      ? undefined
      : withTotal(
          counts.promptTokenCount + (counts.toolUsePromptTokenCount ?? 0),
          (counts.candidatesTokenCount ?? 0) + (counts.thoughtsTokenCount ?? 0),
          counts.totalTokenCount,
        ),
};

/** Room for an event that carries several generated images. */
const MAX_EVENT_CHARS = 32 * 1024 * 1024;
const MAX_COUNTS = 64;

/** Reads usage from a response's body as it passes, and keeps none of it but the current event. */
export class UsageScanner {
  readonly #format: UsageFormat;
  readonly #decoder = new TextDecoder();
  readonly #counts = new Map<string, number>();
  #parser: { feed(text: string): void } | undefined;
  #sawLast = false;
  #failed = false;

  constructor(format: UsageFormat) {
    this.#format = format;
  }

  push(chunk: Uint8Array): void {
    if (this.#failed) return;
    let text = this.#decoder.decode(chunk, { stream: true });
    if (!this.#parser) {
      // SDKs ignore Content-Type here, so compatible servers get it wrong. Gateways send blanks while they wait.
      text = text.trimStart();
      if (text === '') return;
      this.#parser = /^[{[]/.test(text)
        ? new MemberScanner((member) => this.#see(member))
        : this.#eventParser();
    }
    this.#parser.feed(text);
  }

  /** `undefined` unless the body has stated its final usage, and no error. */
  end(): Usage | undefined {
    // SDKs accept a last event without its blank line. One that was cut short is no JSON, and counts for nothing.
    if (!this.#failed) this.#parser?.feed('\n\n');
    const final = this.#parser instanceof MemberScanner ? this.#parser.complete : this.#sawLast;
    if (!final || this.#failed) return undefined;
    const usage = this.#format.total(Object.fromEntries(this.#counts));
    // Servers that do not count report zeros, and no call is free.
    return usage && usage.input + usage.output + (usage.cacheReads ?? 0) > 0 ? usage : undefined;
  }

  #eventParser(): { feed(text: string): void } {
    return createParser({
      maxBufferSize: MAX_EVENT_CHARS,
      onError: (error) => {
        this.#failed ||= error.type === 'max-buffer-size-exceeded';
      },
      onEvent: ({ event: name, data }) => {
        const event = asObject(data === '[DONE]' ? undefined : parseObject(data));
        this.#see(event);
        this.#failed ||= name === 'error';
        this.#sawLast ||= data === '[DONE]' || this.#format.isLast(event);
      },
    });
  }

  #see(event: JsonObject): void {
    this.#failed ||= Boolean(event.error) || event.type === 'error';
    for (const [name, value] of Object.entries(asObject(this.#format.find(event)))) {
      const count = asCount(value);
      if (count !== undefined) this.#counts.set(name, count);
    }
    this.#failed ||= this.#counts.size > MAX_COUNTS;
  }
}
