import { patiently } from './failure.js';
import type { Link, Subscriber } from './link.js';

/** Gets the version that was written, or nothing when writes may have gone unheard. */
type Hear = (version?: string) => void;

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 30_000;

/**
 * A store's subscriptions, on one connection that is open while there are any. Waiters also poll,
 * so a failure here (no right to subscribe, say) only makes them slower, and is not reported.
 */
export class Hints {
  readonly #link: Link;
  readonly #channels = new Map<string, Set<Hear>>();
  #connection: Promise<Subscriber> | undefined;
  #retry: NodeJS.Timeout | undefined;
  #retryMs = FIRST_RETRY_MS;

  constructor(link: Link) {
    this.#link = link;
  }

  /** Returns a function that stops it. */
  listen(channel: string, hear: Hear): () => void {
    const hearers = this.#channels.get(channel) ?? new Set();
    this.#channels.set(channel, hearers.add(hear));
    if (hearers.size === 1) this.#subscribe(channel);
    return () => {
      if (!hearers.delete(hear) || hearers.size > 0) return;
      this.#channels.delete(channel);
      if (this.#channels.size === 0) this.close();
      else this.#connection?.then((subscriber) => subscriber.unsubscribe(channel)).catch(() => {});
    };
  }

  /** After an outage, when the connection may be dead without knowing it. */
  restart(): void {
    this.close();
    this.#retryMs = FIRST_RETRY_MS;
    this.resume();
  }

  /** Undoes `close` for those who still listen. */
  resume(): void {
    if (this.#connection || this.#retry) return;
    for (const channel of this.#channels.keys()) this.#subscribe(channel);
  }

  close(): void {
    clearTimeout(this.#retry);
    this.#connection?.then((subscriber) => subscriber.close()).catch(() => {});
    this.#connection = undefined;
    this.#retry = undefined;
  }

  async #subscribe(channel: string): Promise<void> {
    if (this.#retry) return;
    const failed = () => {
      if (this.#connection === connection) this.#retryLater();
    };
    this.#connection ??= this.#link.subscriber({
      message: (...heard) => this.#tell(...heard),
      closed: failed,
    });
    const connection = this.#connection;
    try {
      await patiently((await connection).subscribe(channel), false);
    } catch {
      return failed();
    }
    this.#retryMs = FIRST_RETRY_MS;
    this.#tell(channel);
  }

  #retryLater(): void {
    this.close();
    this.#retry = setTimeout(() => {
      this.#retry = undefined;
      this.resume();
    }, this.#retryMs).unref();
    this.#retryMs = Math.min(this.#retryMs * 2, LAST_RETRY_MS);
  }

  #tell(channel: string, version?: string): void {
    for (const hear of this.#channels.get(channel) ?? []) hear(version);
  }
}
