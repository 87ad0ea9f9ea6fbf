// What a call that needs several scopes does while one of them blocks it.
import { isOverdue, keepMs, mustYield } from '../../core/crossing.js';
import type { Call } from '../call.js';
import type { Scope } from '../scope/scope.js';
import type { ScopeSpec } from '../scope/specs.js';
import type { Request } from '../scope/wait-queue.js';
import { newTimer } from '../support/timers.js';
import type { Cohort } from './cohort.js';
import { type Crosser, cohortOf, groupOf, type Keeper } from './crossings.js';
import type { Reservation } from './reservation.js';
import type { Router } from './router.js';

/** A call that has followed others this often joins its cohort. Until then `status` shows it in its scope. */
const MAX_FREE_MOVES = 3;

export interface BlockedCall extends Request, Crosser {
  /** All the scopes that it needs, in their fixed order. */
  readonly specs: readonly ScopeSpec[];
  /** The one that it is asking. */
  readonly scope: Scope;
  readonly reservations: readonly Reservation[];
  readonly isQueued: boolean;
  /** Gives all its reservations back, and loses its turn where it waits. */
  stepBack(): void;
  withdraw(): void;
  enqueue(spec: ScopeSpec): void;
}

/** Keeps a blocked call's reservations for a bounded time, and then lets it wait with the calls that need the same. */
export class CrossingWait implements Keeper {
  readonly #router: Router;
  readonly #blocked: BlockedCall;
  #setbacks = 0;
  #moves = 0;
  #cohort: Cohort | undefined;
  /** Ends its keeping of reservations, or its membership of a group. */
  #undo: (() => void) | undefined;

  constructor(router: Router, blocked: BlockedCall) {
    this.#router = router;
    this.#blocked = blocked;
  }

  get isOverdue(): boolean {
    return isOverdue(this.#setbacks);
  }

  /** The call has been told to wait, and the first call in its scope must do so for `waitMs` at least. */
  start(waitMs: number): void {
    const { isHolding, scope } = this.#blocked;
    if (!isHolding) this.#joinGroup();
    else if (!this.#mayKeep) this.#stepBack(this.isOverdue ? 1 : 0);
    else this.#keepFor(keepMs({ atShared: scope.key === undefined, waitMs, setbacks: this.#setbacks }));
  }

  /** The call no longer waits where it did. */
  stop(): void {
    this.#undo?.();
    this.#undo = undefined;
  }

  yieldTo(call: Call): void {
    if (this.#blocked.isQueued && mustYield(this.#blocked.call, call)) this.#stepBack(0);
  }

  onMove(spec: ScopeSpec): void {
    this.stop();
    this.#moves++;
    if (this.#cohort) this.#cohort.spec = spec;
  }

  onStoreDown(): void {
    this.#cohort?.activateAll();
  }

  leaveCohort(): void {
    this.#cohort?.leave();
    this.#cohort = undefined;
  }

  /** Whether it took its scopes in their fixed order, and no other call keeps one of them or waits for one with a higher priority. */
  get #mayKeep(): boolean {
    const { call, specs, reservations, scope: asked } = this.#blocked;
    const keys = specs.map(({ key }) => key);
    const { kept } = this.#router.crossings;
    return reservations.every(({ scope }) => {
      const rival = scope.queue.first;
      const isClaimed = kept.has(scope) || (rival && mustYield(call, rival.call));
      return !isClaimed && keys.indexOf(scope.key) < keys.indexOf(asked.key);
    });
  }

  get #askedSpec(): ScopeSpec {
    const { specs, scope } = this.#blocked;
    return specs.find(({ key }) => key === scope.key) as ScopeSpec;
  }

  #keepFor(ms: number): void {
    if (ms === 0) {
      this.#stepBack(1);
      return;
    }
    const { crossings, context } = this.#router;
    const scopes = this.#blocked.reservations.map(({ scope }) => scope);
    const timer = newTimer(() => this.#blocked.isQueued && this.#stepBack(1));
    context.timers.set(timer, context.clock.now() + ms);
    for (const scope of scopes) crossings.kept.set(scope, this);
    this.#undo = () => {
      context.timers.set(timer, Infinity);
      for (const scope of scopes) crossings.kept.delete(scope);
    };
  }

  #stepBack(setbacks: 0 | 1): void {
    const blocked = this.#blocked;
    this.stop();
    this.#setbacks += setbacks;
    for (const { scope } of blocked.reservations)
      this.#router.crossings.moveAll(groupOf(blocked.specs, scope.key), this.#askedSpec);
    blocked.stepBack();
    this.#joinGroup();
  }

  #joinGroup(): void {
    const blocked = this.#blocked;
    const { crossings } = this.#router;
    if ((this.#moves > MAX_FREE_MOVES || crossings.cohorts.size > 0) && this.#joinCohort()) return;
    const group = groupOf(blocked.specs, blocked.scope.key);
    crossings.join(group, blocked);
    this.#undo = () => crossings.leave(group, blocked);
  }

  /** Returns whether it now stands by, outside the scope's queue. */
  #joinCohort(): boolean {
    const blocked = this.#blocked;
    const { crossings, context, scopes } = this.#router;
    const name = cohortOf(blocked.specs, blocked.call, context.settings.fairBy);
    if (name === this.#cohort?.name) return false;
    this.leaveCohort();
    if (this.#moves <= MAX_FREE_MOVES && !crossings.cohorts.has(name)) return false;
    this.#cohort = crossings.openCohort(name, context);
    if (this.#cohort.hasRoomFor(blocked.ticket)) {
      this.#cohort.enter();
      return false;
    }
    blocked.withdraw();
    this.#cohort.standBy(blocked, () => {
      try {
        scopes.check(blocked.call);
        blocked.enqueue(this.#cohort?.spec ?? this.#askedSpec);
      } catch (error) {
        blocked.onRefusal(error);
      }
    });
    return true;
  }
}
