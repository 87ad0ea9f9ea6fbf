import { inTerms, type RateLimited, StoreUnavailable, worded } from '../../core/errors.js';
import { holdsAnything } from '../../core/members.js';
import { STORE_PATIENCE_MS, storeDeadlineMs, turnDeadlineMs } from '../../core/patience.js';
import { tooLongError } from '../errors.js';
import type { Context } from './context.js';
import { RETRY_MS, ScanSchedule } from './scan-schedule.js';
import type { Session } from './session.js';
import type { WaitQueue } from './wait-queue.js';

/** The time since a scope asked the store and got no answer. Usually it ends within a round trip. */
export class Outage {
  /** The last failure; `undefined` while the store is merely silent. */
  error: unknown;
  readonly #context: Context;
  readonly #sinceMs: number;
  /** The store's last answer was that others write first. */
  readonly #isQueued: boolean;
  readonly #scans: ScanSchedule;

  constructor(context: Context, isQueued = false) {
    this.#context = context;
    this.#isQueued = isQueued;
    this.#sinceMs = context.clock.now();
    this.#scans = new ScanSchedule(this.#sinceMs);
  }

  onFailure(error: unknown): void {
    this.error = error;
    this.#scans.onFailure();
  }

  onTimer(): void {
    this.#scans.onTimer();
  }

  /** Rejects those who have waited long enough. Returns when to try again, or `Infinity` to stop trying. */
  endure(queue: WaitQueue, session: Session): number {
    const { outbox, holding, address } = session;
    const nowMs = this.#context.clock.now();
    if (this.#scans.take(nowMs)) {
      const errorFor = (sinceMs: number, deadlineMs = Infinity): StoreUnavailable | false =>
        nowMs >= storeDeadlineMs(Math.max(this.#sinceMs, sinceMs), deadlineMs) && this.#rejection();
      queue.rejectEach(({ sinceMs, deadlineMs }) => errorFor(sinceMs, deadlineMs));
      outbox.rejectEach(({ deadlineMs }, sinceMs) => errorFor(sinceMs, deadlineMs));
    }
    const needed = queue.size > 0 || outbox.isAwaited || holdsAnything(holding);
    if (!needed && nowMs >= this.#sinceMs + STORE_PATIENCE_MS) {
      // A member with an address keeps its slots for as long as it lives, so a release must be stored in the end.
      return address === undefined ? Infinity : nowMs + STORE_PATIENCE_MS;
    }
    if (this.error !== undefined) return Math.min(this.#scans.nextAtMs, nowMs + RETRY_MS);
    return Math.min(this.#scans.nextAtMs, this.#isQueued ? this.#shed(queue, session, nowMs) : Infinity);
  }

  /** Rejects those whose `maxWait` has ended behind other writers. Returns when the next one's ends. */
  #shed(queue: WaitQueue, { outbox }: Session, nowMs: number): number {
    let nextMs = Infinity;
    const errorFor = (sinceMs: number, deadlineMs = Infinity): RateLimited | false => {
      const endMs = turnDeadlineMs(sinceMs, deadlineMs);
      if (nowMs < endMs) nextMs = Math.min(nextMs, endMs);
      return (
        nowMs >= endMs &&
        tooLongError(this.#context.settings.name, { reason: 'line', limit: undefined }, 0, 'maxWait')
      );
    };
    outbox.rejectEach(({ deadlineMs }, sinceMs) => errorFor(sinceMs, deadlineMs));
    // The store may say so every millisecond, so a long queue is gone through only when that could reject a call.
    const firstMs = queue.mostUrgent?.deadlineMs ?? Infinity;
    if (nowMs < firstMs) return Math.min(nextMs, firstMs);
    queue.rejectEach(({ sinceMs, deadlineMs }) => errorFor(sinceMs, deadlineMs));
    return nextMs;
  }

  #rejection(): StoreUnavailable {
    const { error } = this;
    if (error instanceof StoreUnavailable) {
      return worded(
        (terms) => `The call was not sent. ${inTerms(error, terms)}`,
        (message) => new StoreUnavailable(message, { cause: error, transient: true }),
      );
    }
    const message = `The call was not sent: the store at ${this.#context.store.location} cannot be reached.`;
    return new StoreUnavailable(`${message} Check that it is running.`, { transient: true });
  }
}
