import { type BucketLevel, type BucketRate, refillWaitMs, spend } from './bucket.js';
import { monotonicNow, steady } from './clock.js';
import { formatDuration } from './duration.js';
import { checkCount, checkFunction, checkNumber, checkOptions, RateLimited } from './errors.js';

export interface TokenBucketOptions {
  /** Default 8. */
  ratePerSec?: number | undefined;
  /** Default 40. */
  burst?: number | undefined;
  /** A monotonic clock in ms. Default `performance.now`. */
  now?: (() => number) | undefined;
}

/** A synchronous token bucket for one thread. It starts full, refills lazily and never queues. */
export class TokenBucket {
  readonly #rate: BucketRate;
  readonly #level: BucketLevel;
  readonly #now: () => number;

  constructor(options: TokenBucketOptions = {}) {
    checkOptions('TokenBucket', options, ['ratePerSec', 'burst', 'now']);
    const { ratePerSec = 8, burst = 40, now = monotonicNow } = options;
    checkFunction('now', now);
    const amount = checkNumber('ratePerSec', ratePerSec, 'a number above 0', (n) => n > 0);
    this.#rate = { amount, windowMs: 1000, capacity: checkCount('burst', burst, 1) };
    this.#now = steady(now);
    this.#level = { debt: 0, debtAtMs: this.#now() };
  }

  /** Takes a token if there is a whole one. */
  tryAcquire(): boolean {
    return this.#take() === 0;
  }

  /** Takes a token, or throws `RateLimited`. */
  acquire(): void {
    const retryAfter = Math.ceil(this.#take());
    if (retryAfter === 0) return;
    const message = `The bucket is empty. The next token comes in ${formatDuration(retryAfter)}.`;
    throw new RateLimited(message, { reason: 'rate', retryAfter });
  }

  /** Returns 0 if it took a token, else the wait for one. */
  #take(): number {
    const nowMs = this.#now();
    const waitMs = refillWaitMs(this.#rate, this.#level, nowMs, 1);
    if (waitMs === 0) spend(this.#rate, this.#level, nowMs, 1);
    return waitMs;
  }
}
