import {
  checkCount,
  checkFunction,
  checkOptions,
  findPacelineError,
  InvalidInput,
  show,
} from '../core/errors.js';
import { onAbort } from './abort.js';
import type { Call } from './context.js';
import { checkBoolean, parseCall, plainCall, RUN_OPTIONS } from './options.js';
import { acquire } from './passage.js';
import type { Quota } from './quota.js';
import { run } from './run.js';
import type { MapOptions, MapResult, Permit } from './types.js';

/** On a remote store, enough items wait at once for one round trip to serve several. */
const REMOTE_LOOKAHEAD = 32;
const FREE = { requests: 0 };

type Mapper<T, R> = (item: T, permit: Permit) => R | PromiseLike<R>;

/** Checks its arguments at once, and starts pulling at the first `next`. */
export function map<T, R>(
  quota: Quota,
  items: Iterable<T> | AsyncIterable<T>,
  fn: Mapper<T, R>,
  options: MapOptions<T> = {},
): AsyncGenerator<MapResult<T, R>, void, undefined> {
  checkOptions('map', options, [...RUN_OPTIONS, 'concurrency', 'charge']);
  if (
    typeof items !== 'object' ||
    items === null ||
    !(Symbol.iterator in items || Symbol.asyncIterator in items)
  ) {
    throw new InvalidInput(`map needs an array, an iterable or an async iterable, got ${show(items)}.`);
  }
  checkFunction("map's second argument", fn ?? null);
  const { cost, key, retryIf, concurrency = 1000, charge = true } = options;
  checkFunction('retryIf', retryIf);
  checkCount('concurrency', concurrency, 1);
  if (!checkBoolean('charge', charge) && (cost !== undefined || retryIf)) {
    throw new InvalidInput('With charge: false, give cost and retryIf to the calls that the function makes.');
  }
  const fixed = {
    ...options,
    cost: typeof cost === 'function' ? undefined : cost,
    key: typeof key === 'function' ? undefined : key,
  };
  const call = parseCall(
    { ...plainCall(quota.settings, 'run'), maxPauseMs: Infinity },
    fixed,
    quota.allLimits(),
  );
  return new Batch(quota, call, fn, { ...options, concurrency, charge }).results(items);
}

/** One `map`: a loop that pulls items while there is room, and the results that wait to be yielded. */
class Batch<T, R> {
  readonly #quota: Quota;
  readonly #call: Call;
  readonly #fn: Mapper<T, R>;
  readonly #options: MapOptions<T> & { concurrency: number };
  readonly #stop = new AbortController();
  #finished: MapResult<T, R>[] = [];
  /** Items pulled and not yet yielded, and those of them that wait for the shared quota. */
  #open = 0;
  #waiting = 0;
  #pulling = true;
  /** Why the batch ends early. It is thrown after every item that was pulled has been yielded. */
  #failure: { error: unknown } | undefined;
  #wakePuller: (() => void) | undefined;
  #wakeYielder: (() => void) | undefined;

  constructor(quota: Quota, call: Call, fn: Mapper<T, R>, options: MapOptions<T> & { concurrency: number }) {
    this.#quota = quota;
    this.#call = call;
    this.#fn = fn;
    this.#options = options;
  }

  async *results(items: Iterable<T> | AsyncIterable<T>): AsyncGenerator<MapResult<T, R>, void, undefined> {
    const { signal } = this.#call;
    this.#quota.check(this.#call);
    const stopWatching = signal && onAbort(signal, () => this.#fail(signal.reason));
    void this.#pull(items);
    try {
      while (this.#open > 0 || (this.#pulling && !this.#failure)) {
        if (this.#finished.length === 0) await new Promise<void>((resolve) => (this.#wakeYielder = resolve));
        for (const result of this.#finished.splice(0)) {
          yield result;
          this.#open--;
          this.#wakePuller?.();
        }
      }
      if (this.#failure) throw this.#failure.error;
    } finally {
      stopWatching?.();
      this.#fail(new Error('The loop over map() ended.'));
    }
  }

  /** Stops pulling, and takes the items that have not started out of the queue. */
  #fail(error: unknown): void {
    this.#failure ??= { error };
    this.#stop.abort(error);
    this.#wakePuller?.();
    this.#wakeYielder?.();
  }

  async #pull(items: Iterable<T> | AsyncIterable<T>): Promise<void> {
    let index = 0;
    try {
      for await (const item of items) {
        this.#start(item, index++);
        while (!this.#failure && !this.#hasRoom())
          await new Promise<void>((resolve) => (this.#wakePuller = resolve));
        if (this.#failure) break;
      }
    } catch (error) {
      // The source broke. What it gave before that is still worth finishing.
      this.#failure ??= { error };
    }
    this.#pulling = false;
    this.#wakeYielder?.();
  }

  #hasRoom(): boolean {
    const lookahead = this.#quota.store.latencyMs === undefined ? 1 : REMOTE_LOOKAHEAD;
    return this.#open < this.#options.concurrency && this.#waiting < lookahead;
  }

  #start(item: T, index: number): void {
    let waiting = true;
    const stopWaiting = (): void => {
      if (waiting) this.#waiting--;
      waiting = false;
      this.#wakePuller?.();
    };
    const finish = (result: MapResult<T, R>): void => {
      stopWaiting();
      this.#finished.push(result);
      this.#wakeYielder?.();
    };
    this.#open++;
    this.#waiting++;
    this.#runItem(item, stopWaiting).then(
      (value) => finish({ ok: true, item, index, value }),
      (error) => {
        if (findPacelineError(error)?.name === 'StoreUnavailable' || this.#quota.closed) this.#fail(error);
        finish({ ok: false, item, index, error });
      },
    );
  }

  async #runItem(item: T, stopWaiting: () => void): Promise<R> {
    const quota = this.#quota;
    const { cost, key, retryIf, charge } = this.#options;
    // An item that waits for its own key says nothing about the quota, so the next one is pulled.
    const base = { ...this.#call, signal: this.#stop.signal, onHeldByKey: stopWaiting };
    const own = {
      cost: typeof cost === 'function' ? cost(item) : undefined,
      key: typeof key === 'function' ? key(item) : undefined,
    };
    const call = parseCall(base, own, quota.allLimits());
    const work = (permit: Permit): R | PromiseLike<R> => {
      stopWaiting();
      return this.#fn(item, permit);
    };
    if (charge) return run(quota, call, work, retryIf);
    const turn = await acquire(quota, { ...call, cost: FREE });
    turn.cancel();
    return work(turn);
  }
}
