import { isStillGood } from '../../core/admission.js';
import type { Answer } from '../../core/answer.js';
import { departure, roundTrip, type TimedCall } from '../../core/arrivals.js';
import type { Amounts } from '../../core/cost.js';
import {
  arrival,
  type Counted,
  cancellation,
  needsSuccess,
  type RecordEvent,
  response,
  settlement,
  success,
} from '../../core/events.js';
import type { Grant } from '../../core/grant.js';
import type { TripTarget } from '../../core/round-trips.js';
import type { Snapshot } from '../../core/transaction.js';
import type { Outer } from '../call.js';
import type { Scope } from '../scope/scope.js';
import type { Lease } from '../scope/session.js';

/**
 * - `reserved`: granted. It counts as being spent now, and does not age.
 * - `left`: the call may have left, and arrives within a margin.
 * - `sent`: its holder says that it has left.
 * - `arrived`: a response or the call's end has proved it.
 * - `cancelled`: it never left, and costs nothing.
 */
type State = 'reserved' | 'left' | 'sent' | 'arrived' | 'cancelled';

/** One call's share of one scope. Each step posts its event to the scope's outbox; the caller asks for the sync. */
export class Reservation {
  readonly scope: Scope;
  readonly lease: Lease;
  /** What its success adds to this scope's retry budget. */
  readonly #retryShare: number;
  #state: State = 'reserved';
  #cost: Readonly<Amounts>;
  #counted: Counted | undefined;
  #hasSlot: boolean;
  #awaitsResponse = true;
  #isParked = false;

  constructor(scope: Scope, lease: Lease, retryShare: number) {
    this.scope = scope;
    this.lease = lease;
    this.#retryShare = retryShare;
    this.#cost = lease.grant.cost;
    this.#hasSlot = lease.grant.slot;
  }

  get grant(): Grant {
    return this.lease.grant;
  }

  /** What it counts as now, unless it was cancelled. */
  get used(): Readonly<Amounts> | undefined {
    return this.#state === 'cancelled' ? undefined : this.#cost;
  }

  /** Whether a concurrency limit counts it. */
  get holdsSlot(): boolean {
    return this.#hasSlot && this.scope.countsSlots;
  }

  /** Whether this process has learned of nothing since the grant that would have refused it. */
  get isValid(): boolean {
    return this.scope.session.isValid(this.lease);
  }

  /** Asks the store whether another process has stored anything since the grant that would have refused it. */
  confirm(signal: AbortSignal | undefined, deadlineMs: number): Promise<boolean> {
    const options = { signal, deadlineMs, readOnly: true };
    return this.scope.request((record, _atMs, nowMs) => isStillGood(record, this.grant, nowMs), options);
  }

  /** Its call goes on to ask another scope. */
  park(): void {
    if (!this.#isParked) this.scope.park();
    this.#isParked = true;
  }

  unpark(): void {
    if (this.#isParked) this.scope.unpark();
    this.#isParked = false;
  }

  /** Its call is blocked elsewhere, or will not be made. */
  giveBack(): void {
    this.unpark();
    this.vacate(false);
  }

  /** Frees the slot and, unless it `isSpent`, the charge. Returns whether there was a charge to give back. */
  vacate(isSpent: boolean): boolean {
    const refunds = !isSpent && !this.#isFinal;
    if (!refunds && !this.#hasSlot) return false;
    if (refunds) this.cancel();
    if (this.#hasSlot) this.scope.session.dropSlot();
    this.#hasSlot = false;
    // Not at once, so that a call which takes its place is in the queue by then.
    this.scope.requestSync('prompt');
    return refunds;
  }

  /** Takes over the slot of an inner call. Returns false if it has one. */
  takeSlot(): boolean {
    const lacksSlot = !this.#hasSlot;
    this.#hasSlot = true;
    return lacksSlot;
  }

  /** With an endless margin, only the call's end starts its ageing. */
  started(marginMs: number): void {
    if (this.#state === 'reserved' && marginMs < Infinity) this.#count('left', marginMs);
  }

  sent(marginMs: number): void {
    if (this.#isUnsent && marginMs < Infinity) this.#count('sent', marginMs);
  }

  /** Like `sent`, for a call to `target` whose round trip is timed. */
  departed(target: TripTarget): void {
    if (!this.#isUnsent) return;
    const counted: Counted = { atMs: undefined };
    this.#post('sent', counted, departure(this.#timed(target), this.#counted, counted));
  }

  answered(target: TripTarget, tripMs: number): void {
    if (this.#state !== 'sent') return;
    const counted: Counted = { atMs: undefined };
    this.#post('arrived', counted, roundTrip(this.#timed(target), tripMs, this.#counted as Counted, counted));
  }

  arrived(): void {
    if (!this.#isFinal) this.#count('arrived', undefined);
  }

  succeeded(): void {
    const { outbox, snapshot } = this.scope.session;
    if (this.#state !== 'cancelled' && needsSuccess((snapshot as Snapshot).record, this.#retryShare))
      outbox.post(success(this.grant, this.#retryShare));
  }

  /** Only the first counts. `undefined` says that the call has ended with no response. */
  onResponse(answer: Answer | undefined): void {
    if (!this.#stopAwaiting()) return;
    const { grant } = this;
    const { session } = this.scope;
    if (grant.probe || grant.reports) session.outbox.post(response(grant, answer, session.allLimits));
    if (answer?.kind === 'ok') this.succeeded();
  }

  cancel(): void {
    if (this.#isFinal) return;
    const { session } = this.scope;
    if (this.#state === 'reserved') session.countUnsent(this.#cost, -1);
    this.#state = 'cancelled';
    this.#stopAwaiting();
    session.outbox.post(cancellation(this.grant, this.#cost, this.#counted));
  }

  /** Replaces the cost in the units of `usage`. */
  settle(usage: Readonly<Amounts>): void {
    if (this.#state === 'cancelled') return;
    const { session } = this.scope;
    const reserved = this.#cost;
    this.#cost = { ...reserved, ...usage };
    if (this.#state === 'reserved') {
      session.countUnsent(reserved, -1);
      session.countUnsent(this.#cost, 1);
      return;
    }
    const event = settlement(reserved, usage, this.#counted);
    if (event) session.outbox.post(event);
  }

  /** The call is over: frees its slot, or hands it back to the `outer` call. */
  end(outer: Outer | undefined): void {
    this.onResponse(undefined);
    if (this.#hasSlot && !outer?.takeSlot(this.scope)) this.scope.session.dropSlot();
    this.#hasSlot = false;
  }

  get #isFinal(): boolean {
    return this.#state === 'arrived' || this.#state === 'cancelled';
  }

  get #isUnsent(): boolean {
    return this.#state === 'reserved' || this.#state === 'left';
  }

  #timed(target: TripTarget): TimedCall {
    return { cost: this.#cost, memberId: this.scope.session.id, target };
  }

  #count(state: State, marginMs: number | undefined): void {
    const counted: Counted = { atMs: undefined };
    this.#post(state, counted, arrival(this.#cost, marginMs, this.#counted, counted));
  }

  /** `event` moves the call in the record, and writes its new place to `counted`. */
  #post(state: State, counted: Counted, event: RecordEvent): void {
    const { session } = this.scope;
    if (this.#state === 'reserved') session.countUnsent(this.#cost, -1);
    this.#state = state;
    this.#counted = counted;
    session.outbox.post(event);
  }

  /** Returns whether it was still awaiting its response. */
  #stopAwaiting(): boolean {
    if (!this.#awaitsResponse) return false;
    this.#awaitsResponse = false;
    if (this.grant.reports) this.scope.session.dropUnanswered(this.grant.cost);
    return true;
  }
}
