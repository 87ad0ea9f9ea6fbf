import type { FSWatcher } from 'node:fs';
import { attempt } from './disk.js';
import { fs } from './node.js';

/** Watches are a resource of the whole account. Cells beyond this many get no hints. */
const MAX_WATCHERS = 64;
/** A limiter stops and starts watching with every call, so an unused watcher stays for a while. */
const LINGER_MS = 1000;

const running = new Set<Watch>();

/** Hints of change in one record's directory. */
export class Watch {
  readonly #owner: object;
  readonly #dir: string;
  readonly #changed: () => boolean;
  readonly #hints = new Set<() => void>();
  #watcher: FSWatcher | undefined;
  #linger: NodeJS.Timeout | undefined;

  /** `changed` tells others' writes from the cell's own. */
  constructor(owner: object, dir: string, changed: () => boolean) {
    this.#owner = owner;
    this.#dir = dir;
    this.#changed = changed;
  }

  static stopAll(owner: object): void {
    for (const watch of running) if (watch.#owner === owner) watch.stop();
  }

  subscribe(hint: () => void): () => void {
    const own = (): void => hint();
    this.#hints.add(own);
    this.#start();
    return () => {
      this.#hints.delete(own);
      // On Deno a watcher keeps the process alive, whatever `persistent` says.
      if (process.versions.deno && this.#hints.size === 0) this.stop();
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
    running.delete(this);
  }

  #start(): void {
    if (this.#watcher || running.size >= MAX_WATCHERS) return;
    this.#watcher = attempt(() => fs().watch(this.#dir, { persistent: false }, () => this.#heard()));
    if (!this.#watcher) return;
    this.#watcher.on('error', () => this.stop());
    running.add(this);
  }

  #heard(): void {
    if (this.#hints.size === 0 || attempt(this.#changed) === false) return;
    for (const hint of [...this.#hints]) hint();
  }
}
