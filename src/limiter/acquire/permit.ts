import type { Answer } from '../../core/answer.js';
import { forCallAlone, type Tally } from '../../core/attempts.js';
import { withRefillWait } from '../../core/budget-trend.js';
import { type Amounts, parseCost, usableAmounts } from '../../core/cost.js';
import { loneRefusal } from '../../core/events.js';
import type { Margins } from '../../core/margin.js';
import type { Snapshot } from '../../core/transaction.js';
import type { Call } from '../call.js';
import { BACKGROUND_MS, type Urgency } from '../scope/scheduler.js';
import type { ScopeSpec } from '../scope/specs.js';
import type { InContext } from '../support/async-context.js';
import type { Cost, Permit } from '../types.js';
import { reportAnswer } from './answers.js';
import type { Reservation } from './reservation.js';
import type { Router } from './router.js';

/** A permit whose holder reports each step itself. Until it does, the call counts as being spent now. */
export interface JobPermit extends Permit {
  /** Whether a concurrency limit counts it, so that it matters when it is released. */
  readonly holdsSlot: boolean;
  /** What it was charged, by unit. */
  readonly reserved: Readonly<Record<string, number>>;
  /** The last step that can be seen has happened: a hidden socket was given the call, or a command started. */
  started(what: 'call' | 'command'): void;
  /**
   * The call has certainly arrived, as the head of a response proves. It keeps its slot. The time since `sent`
   * is a round trip if the response `isDirect`, and not from the end of redirects. Default: it is.
   */
  arrived(isDirect?: boolean): void;
  /** Frees the slot of a call that broke off. That proves no arrival, so its margin still runs. */
  abandon(): void;
  /** Records an answer before the attempt is over, as for a 429 whose body is slow. */
  onResponse(answer: Answer): void;
  /** Tells the call's listeners that a response which was delivered has broken off. */
  onCutShort(outcome: 'failed' | 'aborted'): void;
  /** Like `settle`, in any units: those that nothing counts are ignored. */
  settleEstimate(usage: Readonly<Record<string, number>>): void;
  /** Gives the permit to a user's code, which need not report its steps. Call it just before that code runs. */
  handOver(): Permit;
}

/** A call's reservations in all its scopes. Each step goes to every one of them. */
export class CallPermit implements JobPermit {
  hasEnded = false;
  /** Its holder has said that a request of its own has left, so no inner call may cancel the charge. */
  isSpent = false;
  /** The inner call that took its place, and so takes its real cost. */
  successor: Pick<JobPermit, 'settleEstimate'> | undefined;
  /** A wait in its answer is for this call alone, and pauses nobody. */
  isAlone = false;
  readonly ticket: number;
  // Private, so that logging a permit shows no key.
  readonly #router: Router;
  readonly #call: Call;
  readonly #home: ScopeSpec;
  readonly #reservations: readonly Reservation[];
  #settled = false;
  #sentAtMs: number | undefined;
  /** Its call's async context, once the report watches for its collection. */
  #inContext: InContext | undefined;

  constructor(
    router: Router,
    call: Call,
    home: ScopeSpec,
    reservations: readonly Reservation[],
    ticket: number,
  ) {
    this.#router = router;
    this.#call = call;
    this.#home = home;
    this.#reservations = reservations;
    this.ticket = ticket;
  }

  get reservations(): readonly Reservation[] {
    return this.#reservations;
  }

  /** What the scope that its refusal would pause had heard. */
  get tally(): Tally {
    return this.#atServer.grant;
  }

  get holdsSlot(): boolean {
    return this.#reservations.some(({ holdsSlot }) => holdsSlot);
  }

  get reserved(): Readonly<Amounts> {
    return this.#call.cost;
  }

  handOver(): Permit {
    this.#router.context.handOvers.add(this);
    return new UserPermit(this);
  }

  onCallerYielded(): void {
    const { context, acquireMargin } = this.#router;
    const isRun = this.#call.use !== 'acquire';
    // No sooner: a weak reference keeps its target until the event loop turns, which a busy loop may never let it.
    if (!isRun) this.#inContext = this.#call.report?.watch(this);
    const marginMs = context.settings.margins[isRun ? 'call' : acquireMargin.next(context.clock.now())];
    for (const reservation of this.#reservations) reservation.started(marginMs);
    // Until its margin ends this changes nothing for others, and by then the release has usually replaced it.
    this.#sync(isRun && marginMs >= 2 * BACKGROUND_MS ? 'background' : 'minor');
  }

  started(what: 'call' | 'command'): void {
    for (const reservation of this.#reservations) reservation.started(this.#margins[what]);
    this.#sync('minor');
  }

  /** Its function waits for a call that may need this one to age, so even an endless margin has to run out. */
  limitMargin(): void {
    if (this.#margins.call < Infinity) return;
    for (const reservation of this.#reservations) reservation.started(this.#margins.lost);
    this.#sync('minor');
  }

  sent(): void {
    this.isSpent = true;
    const { target } = this.#call;
    for (const reservation of this.#reservations) {
      if (target === undefined) reservation.sent(this.#margins.sent);
      else reservation.departed(target);
    }
    if (target !== undefined) this.#sentAtMs ??= this.#router.context.clock.now();
    this.#sync('routine');
  }

  arrived(isDirect = true): void {
    const { target } = this.#call;
    if (isDirect && target !== undefined && this.#sentAtMs !== undefined) {
      const tripMs = Math.max(0, Math.floor(this.#router.context.clock.now() - this.#sentAtMs));
      for (const reservation of this.#reservations) reservation.answered(target, tripMs);
    } else for (const reservation of this.#reservations) reservation.arrived();
    this.#sync('minor');
  }

  /** `answer`, read by what has been learned of the server's budgets. */
  interpret(answer: Answer): Answer {
    return withRefillWait((this.#atServer.scope.session.snapshot as Snapshot).record, answer);
  }

  onResponse(answer: Answer): void {
    // All that a provisional answer does is to pause the others.
    if (this.isAlone && answer.isProvisional) return;
    if (this.isAlone && answer.kind === 'throttled') {
      const { scope, grant } = this.#atServer;
      scope.session.outbox.post(loneRefusal(grant));
    }
    reportAnswer(
      this.#router.scopes,
      this.#call,
      this.#home,
      this.#reservations,
      this.isAlone ? forCallAlone(answer) : answer,
    );
  }

  onCutShort(outcome: 'failed' | 'aborted'): void {
    this.#call.report?.onCutShort(outcome);
  }

  /** `run` knows whether its function `succeeded`. */
  release(succeeded = false): void {
    if (this.#call.use === 'acquire') this.#router.acquireMargin.onRelease();
    for (const reservation of this.#reservations) {
      reservation.arrived();
      if (succeeded) reservation.succeeded();
    }
    this.#end();
  }

  abandon(): void {
    for (const reservation of this.#reservations) reservation.started(this.#margins.lost);
    this.#end();
  }

  cancel(): void {
    for (const reservation of this.#reservations) reservation.cancel();
    this.#end();
  }

  settle(cost: Cost): void {
    this.settleEstimate(parseCost(cost, this.#router.context.settings.allLimits));
  }

  settleEstimate(usage: Readonly<Amounts>): void {
    if (this.#settled) return;
    this.#settled = this.isSpent = true;
    this.successor?.settleEstimate(usage);
    const usable = usableAmounts(usage);
    for (const reservation of this.#reservations) reservation.settle(usable);
    this.#sync('routine');
  }

  [Symbol.dispose](): void {
    this.release();
  }

  /** Its reservation in the scope that holds what the server says. */
  get #atServer(): Reservation {
    const pool = this.#reservations.find(({ scope }) => scope.spec.pool !== undefined);
    return (pool ?? this.#reservations.find(({ scope }) => scope.key === this.#home.key)) as Reservation;
  }

  get #margins(): Margins {
    return this.#router.context.settings.margins;
  }

  #end(): void {
    const isFirst = !this.hasEnded;
    if (isFirst) this.#router.typos.onCallEnd();
    this.hasEnded = true;
    for (const reservation of this.#reservations) reservation.end(this.#call.nesting?.outer);
    this.#sync('routine');
    if (!isFirst) return;
    this.#call.batch?.onAttemptEnd(this.#call, this.#reservations);
    this.#call.report?.onRelease(this.#inContext);
  }

  #sync(urgency: Urgency): void {
    for (const { scope } of this.#reservations) scope.requestSync(urgency);
  }
}

/** What a user's code gets: the public methods, and nothing else. */
class UserPermit implements Permit {
  readonly #permit: CallPermit;

  constructor(permit: CallPermit) {
    this.#permit = permit;
  }

  sent(): void {
    this.#permit.sent();
  }

  release(): void {
    this.#permit.release();
  }

  cancel(): void {
    this.#permit.cancel();
  }

  settle(cost: Cost): void {
    this.#permit.settle(cost);
  }

  [Symbol.dispose](): void {
    this.#permit.release();
  }
}
