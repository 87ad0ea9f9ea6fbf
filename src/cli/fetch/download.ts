import { answerOf } from '../../http/fetch/reply.js';
import { findPacelineError, type Limiter, wrapFetch } from '../../index.js';
import type { Download } from './batch.js';
import { formatResult } from './result.js';

export const MEGABYTE = 1_000_000;

/**
 * These are about the caller or the moment, not the URL. Saved as results, those from an expired key or a
 * block would stand in for the real answers in every later run.
 */
const PASSING_STATUSES = new Set([401, 402, 403, 407, 408, 425]);

export interface DownloadSettings {
  headers: Headers;
  secretHeaders: readonly string[];
  timeoutMs: number;
  priority: number | undefined;
  maxBodyBytes: number;
  /** Statuses to save although they would count as failures. */
  keep: readonly number[];
}

/** Turns a URL into a line of output, or into the reason why it has none. */
export class Downloader {
  readonly #settings: DownloadSettings;
  readonly #fetch: typeof fetch;
  #transfers = 0;
  #idleSinceMs = performance.now();

  constructor(limiter: Limiter, settings: DownloadSettings) {
    this.#settings = settings;
    this.#fetch = wrapFetch(limiter, {
      fetch: (input, init) => this.#transfer(fetch(input, init)),
      timeout: settings.timeoutMs,
      priority: settings.priority,
      secretHeaders: settings.secretHeaders,
    });
  }

  /** For how long no request has been on the network, or `undefined` while one is. */
  get idleMs(): number | undefined {
    return this.#transfers > 0 ? undefined : performance.now() - this.#idleSinceMs;
  }

  async download(url: string, signal: AbortSignal): Promise<Download> {
    const { headers, keep, maxBodyBytes } = this.#settings;
    try {
      const response = await this.#fetch(url, { headers, signal });
      const { status } = response;
      // A refusal for rate may come as a 400, and is never the URL's answer.
      const throttled = status === 429 || answerOf(response)?.kind === 'throttled';
      if (throttled || ((status >= 500 || PASSING_STATUSES.has(status)) && !keep.includes(status))) {
        await response.body?.cancel().catch(() => {});
        return { problem: `HTTP ${status}${throttled ? ', a refusal for rate' : ''}` };
      }
      const body = await this.#transfer(readBody(response, maxBodyBytes));
      if (!body) return { problem: `the body is over ${maxBodyBytes / MEGABYTE} MB (see --max-body)` };
      return { status, result: formatResult(url, response, body) };
    } catch (error) {
      const ours = findPacelineError(error);
      if (ours && ours.name !== 'RetryBudgetExhausted') throw ours;
      return { problem: describe(error) };
    }
  }

  async #transfer<T>(work: Promise<T>): Promise<T> {
    this.#transfers++;
    try {
      return await work;
    } finally {
      this.#transfers--;
      this.#idleSinceMs = performance.now();
    }
  }
}

/** Counts the bytes as they are after decompression, which no header tells. */
async function readBody(response: Response, maxBytes: number): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of response.body ?? []) {
    bytes += chunk.length;
    if (bytes > maxBytes) return undefined;
    chunks.push(chunk);
  }
  return Buffer.concat(chunks, bytes);
}

/** fetch says only "fetch failed" or "terminated": the reason is the last of its causes. */
function describe(error: unknown): string {
  let last = error as NodeJS.ErrnoException;
  while (last.cause instanceof Error) last = last.cause;
  return String(last.message || last.code)
    .replace(/https?:\/\/\S*/g, 'a URL')
    .replace(/[.\s]+$/, '');
}
