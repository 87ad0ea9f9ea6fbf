import type { Hints } from './hints.js';

/** A limiter stops and starts watching between calls; the subscription outlasts such gaps. */
const LINGER_MS = 5000;

/** One cell's watchers. */
export class Watch {
  readonly #hints: Hints;
  readonly #channel: string;
  readonly #watchers = new Set<{ hint: () => void }>();
  #stopListening: (() => void) | undefined;
  #linger: NodeJS.Timeout | undefined;
  #ownVersion: string | undefined;
  #missed = false;

  constructor(hints: Hints, channel: string) {
    this.#hints = hints;
    this.#channel = channel;
  }

  add(hint: () => void): () => void {
    const watcher = { hint };
    this.#watchers.add(watcher);
    this.#hints.resume();
    this.#stopListening ??= this.#hints.listen(this.#channel, (version) => {
      if (version === undefined || version !== this.#ownVersion) this.#tell();
    });
    // A hint travels on another connection, so it can overtake the reply that made the caller wait.
    if (this.#missed) queueMicrotask(() => this.#tell());
    return () => {
      if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
      this.#linger ??= setTimeout(() => this.#watchers.size > 0 || this.close(), LINGER_MS).unref();
      this.#linger.refresh();
    };
  }

  /** The cell is about to ask the server, and so learns of all that was hinted so far. */
  asking(writtenVersion: string | undefined): void {
    this.#missed = false;
    this.#ownVersion = writtenVersion ?? this.#ownVersion;
  }

  close(): void {
    clearTimeout(this.#linger);
    this.#stopListening?.();
    this.#watchers.clear();
    this.#linger = undefined;
    this.#stopListening = undefined;
    this.#missed = false;
  }

  #tell(): void {
    this.#missed = this.#watchers.size === 0;
    for (const { hint } of [...this.#watchers]) hint();
  }
}
