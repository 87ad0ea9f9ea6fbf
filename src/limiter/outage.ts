import { StoreUnavailable } from '../core/errors.js';
import { holdsAnything } from '../core/members.js';
import type { Context } from './context.js';
import { deadlineOf, type Queue, sinceOf } from './queue.js';
import type { Seat } from './seat.js';

/** How long a call waits for a store that cannot be reached. */
const PATIENCE_MS = 10_000;
/** Even a call that will not wait for quota gives the store this long to answer. */
const LEAST_PATIENCE_MS = 1000;
const RETRY_MS = 250;

/** The time since a gate asked the store and got no answer. Usually it ends within a round trip. */
export class Outage {
  /** The last failure; `undefined` while the store is merely silent. */
  error: unknown;
  readonly #context: Context;
  readonly #sinceMs: number;
  #scanAtMs: number;
  /** A look is put off only once for a store that is seen to fail again afterwards. */
  #putOff: 'no' | 'yes' | 'in vain' = 'no';

  constructor(context: Context) {
    this.#context = context;
    this.#sinceMs = context.clock.now();
    // Early enough that a block which lasts until anyone could be refused shows as a late look.
    this.#scanAtMs = this.#sinceMs + LEAST_PATIENCE_MS - 2 * RETRY_MS;
  }

  fail(error: unknown): void {
    this.error = error;
    if (this.#putOff === 'yes') this.#putOff = 'in vain';
  }

  /** Refuses those who have waited long enough. Returns when to try again, or `Infinity` to stop trying. */
  endure(queue: Queue, seat: Seat): number {
    const nowMs = this.#context.clock.now();
    // A look that comes this late means that we were blocked ourselves, and the reply may be waiting for us.
    if (this.#putOff !== 'in vain' && nowMs > this.#scanAtMs + RETRY_MS) {
      this.#putOff = 'yes';
      this.#scanAtMs = nowMs + RETRY_MS;
    }
    if (nowMs >= this.#scanAtMs) {
      this.#putOff = 'no';
      this.#scanAtMs = nowMs + RETRY_MS;
      const errorFor = (sinceMs: number, deadlineMs: number): StoreUnavailable | false => {
        const fromMs = Math.max(this.#sinceMs, sinceMs);
        const untilMs = Math.min(fromMs + PATIENCE_MS, Math.max(fromMs + LEAST_PATIENCE_MS, deadlineMs));
        return nowMs >= untilMs && this.#refusal();
      };
      queue.refuseEach((waiter) => errorFor(sinceOf(waiter), deadlineOf(waiter)));
      seat.notes.failAwaited(errorFor);
    }
    const needed = queue.size > 0 || seat.notes.isAwaited || holdsAnything(seat.holding);
    if (!needed && nowMs >= this.#sinceMs + PATIENCE_MS) {
      // Where slots are no leases, one whose release was never stored would be held for as long as we live.
      return this.#context.store.presence ? nowMs + PATIENCE_MS : Infinity;
    }
    return this.error === undefined ? this.#scanAtMs : Math.min(this.#scanAtMs, nowMs + RETRY_MS);
  }

  #refusal(): StoreUnavailable {
    const { error } = this;
    const message = `The call was not sent: the store at ${this.#context.store.location} cannot be reached.`;
    if (error instanceof StoreUnavailable) {
      return new StoreUnavailable(`The call was not sent. ${error.message}`, {
        cause: error,
        transient: true,
      });
    }
    return new StoreUnavailable(`${message} Check that it is running.`, { transient: true });
  }
}
