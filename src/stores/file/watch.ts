import type { FSWatcher } from 'node:fs';
import { attempt } from './disk.js';
import { fs } from './node.js';

/** Watches are a resource of the whole account. Cells beyond this many get no hints. */
const MAX_WATCHERS = 64;
/** A limiter stops and starts watching with every call, so an unused watcher stays for a while. */
const LINGER_MS = 1000;

let watcherCount = 0;

/** Hints of change in one record's directory. */
export class Watch {
  readonly #dir: string;
  readonly #changed: () => boolean;
  readonly #hints = new Set<() => void>();
  #watcher: FSWatcher | undefined;
  #linger: NodeJS.Timeout | undefined;

  /** `changed` tells others' writes from the cell's own. */
  constructor(dir: string, changed: () => boolean) {
    this.#dir = dir;
    this.#changed = changed;
  }

  subscribe(hint: () => void): () => void {
    const own = (): void => hint();
    this.#hints.add(own);
    this.#start();
    return () => {
      this.#hints.delete(own);
      if (!this.#watcher || this.#linger) return;
      this.#linger = setTimeout(() => {
        this.#linger = undefined;
        if (this.#hints.size === 0) this.stop();
      }, LINGER_MS).unref();
    };
  }

  /** The directory may be a new one. */
  restart(): void {
    this.stop();
    if (this.#hints.size > 0) this.#start();
  }

  stop(): void {
    clearTimeout(this.#linger);
    this.#linger = undefined;
    if (!this.#watcher) return;
    this.#watcher.close();
    this.#watcher = undefined;
    watcherCount--;
  }

  #start(): void {
    if (this.#watcher || watcherCount >= MAX_WATCHERS) return;
    this.#watcher = attempt(() => fs().watch(this.#dir, { persistent: false }, () => this.#heard()));
    if (!this.#watcher) return;
    this.#watcher.on('error', () => this.stop());
    watcherCount++;
  }

  #heard(): void {
    if (this.#hints.size === 0 || attempt(this.#changed) === false) return;
    for (const hint of [...this.#hints]) hint();
  }
}
