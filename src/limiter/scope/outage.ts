import { inTerms, type RateLimited, StoreUnavailable, worded } from '../../core/errors.js';
import { holdsAnything } from '../../core/members.js';
import {
  LEAST_STORE_PATIENCE_MS,
  STORE_PATIENCE_MS,
  storeDeadlineMs,
  turnDeadlineMs,
} from '../../core/patience.js';
import { tooLongError } from '../errors.js';
import type { Context } from './context.js';
import type { Session } from './session.js';
import type { WaitQueue } from './wait-queue.js';

const RETRY_MS = 250;
/** A scan that is later than this shows that the event loop was blocked. */
const LATE_MS = 50;
/** A reply may then be waiting for us, and an update may need several, so the store gets some more turns of the loop. */
const GRACE = { scans: 4, gapMs: 50 };

/** The time since a scope asked the store and got no answer. Usually it ends within a round trip. */
export class Outage {
  /** The last failure; `undefined` while the store is merely silent. */
  error: unknown;
  readonly #context: Context;
  readonly #sinceMs: number;
  /** The store's last answer was that others write first. */
  readonly #isQueued: boolean;
  /** When to look next for calls that have waited enough. */
  #scanAtMs: number;
  /** How many more scans must pass before one rejects anybody, unless the store fails again. */
  #graceScans = 0;
  /** Since the last scan: the event loop has turned, and the store has failed. */
  #hasTurned = false;
  #hasFailed = false;

  constructor(context: Context, isQueued = false) {
    this.#context = context;
    this.#isQueued = isQueued;
    this.#sinceMs = context.clock.now();
    // Early enough that a blocked event loop shows as a late scan before anyone could be rejected.
    this.#scanAtMs = this.#sinceMs + LEAST_STORE_PATIENCE_MS - 2 * RETRY_MS;
  }

  onFailure(error: unknown): void {
    this.error = error;
    this.#hasFailed = true;
  }

  /** Only a timer shows that the event loop turns. Code that never yields can ask for syncs, but reads no reply. */
  onTimer(): void {
    this.#hasTurned = true;
  }

  /** Rejects those who have waited long enough. Returns when to try again, or `Infinity` to stop trying. */
  endure(queue: WaitQueue, session: Session): number {
    const { outbox, holding, address } = session;
    const nowMs = this.#context.clock.now();
    if (this.#takeScan(nowMs)) {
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
    if (this.error !== undefined) return Math.min(this.#scanAtMs, nowMs + RETRY_MS);
    return Math.min(this.#scanAtMs, this.#isQueued ? this.#shed(queue, session, nowMs) : Infinity);
  }

  /** Whether it is time for a scan that may reject calls. If any scan is due, this sets the time of the next. */
  #takeScan(nowMs: number): boolean {
    const lateMs = nowMs - this.#scanAtMs;
    const startsGrace = this.#graceScans === 0 && lateMs > LATE_MS;
    if (!startsGrace && (lateMs < 0 || !(this.#hasTurned || this.#hasFailed))) return false;
    if (startsGrace) this.#graceScans = GRACE.scans;
    else if (this.#hasFailed) this.#graceScans = 0;
    // Only a long stall does not count, or a loop that is always busy would make the grace endless.
    else if (this.#graceScans > 0 && lateMs <= RETRY_MS) this.#graceScans--;
    this.#hasTurned = this.#hasFailed = false;
    // The reply nearly always comes within the usual gap, so only those after it are short.
    this.#scanAtMs = nowMs + (startsGrace || this.#graceScans === 0 ? RETRY_MS : GRACE.gapMs);
    return this.#graceScans === 0;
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
