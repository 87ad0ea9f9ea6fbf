// A call's way to its permit. Every call takes it, whatever the store and whichever method it came through.
import { type Amounts, sameAmounts } from '../../core/cost.js';
import { RateLimited, StoreUnavailable } from '../../core/errors.js';
import { MODEL } from '../../core/tags.js';
import type { Snapshot } from '../../core/transaction.js';
import type { Call } from '../call.js';
import type { Context } from '../scope/context.js';
import type { KeyAdmission } from '../scope/key-admission.js';
import type { Scope } from '../scope/scope.js';
import type { Lease } from '../scope/session.js';
import { poolSpec, type ScopeSpec } from '../scope/specs.js';
import type { Waiter } from '../scope/wait-queue.js';
import { waitUntilUsable } from './booking.js';
import { type BlockedCall, CrossingWait } from './crossing-wait.js';
import { CallPermit } from './permit.js';
import { Reservation } from './reservation.js';
import { NO_SPECS, type Path, type Router } from './router.js';
import { nextTicket } from './seniority.js';

type Use<T> = (permit: CallPermit) => T | PromiseLike<T>;

const NO_RESERVATIONS: readonly Reservation[] = [];

/**
 * Waits for a permit, and passes it to `use` in the tick of its last check: a call that was granted with it
 * may block the event loop, so a permit that went through a promise could be stale.
 */
export function acquire<T>(router: Router, call: Call, use: Use<T>): Promise<T> {
  return new Acquisition(router, call, use).start();
}

/**
 * Takes a reservation in each of a call's scopes in turn. Where it has to wait it gives the others back, and takes
 * them again afterwards. The steps are in order below. One async function would make every waiting call half as
 * large again.
 */
class Acquisition<T> implements BlockedCall {
  call: Call;
  readonly deadlineMs: number;
  readonly ticket: number;
  hasTurn = false;
  hasWaited = false;
  scope!: Scope;
  reservations = NO_RESERVATIONS;
  onGrant!: (lease: Lease) => void;
  onRefusal!: (error: unknown) => void;

  readonly #router: Router;
  readonly #use: Use<T>;
  readonly #path: Path;
  #learned = NO_SPECS;
  /** Its place in the scope that it is asking. */
  #waiter!: Waiter;
  #waitingSinceMs: number | undefined;
  /** Set from its first wait, if it needs several scopes. */
  #crossing: CrossingWait | undefined;
  /** Set from its first wait in a pool. */
  #stopRerouting: (() => void) | undefined;
  /** Set while it counts against one. Its limiter may have another by then, after `setLimits`. */
  #admission: KeyAdmission | undefined;
  /** A better estimate than the one that it started with. */
  #newCost: Readonly<Amounts> | undefined;
  #stopWatchingCost: (() => void) | undefined;

  constructor(router: Router, call: Call, use: Use<T>) {
    this.#router = router;
    this.call = call;
    this.#use = use;
    this.#path = router.pathOf(call);
    // A retry goes to the back, or a call that is always refused would be every probe.
    this.ticket = (!call.isRetry && call.nesting?.outer?.seniority.ticket) || nextTicket();
    this.deadlineMs = call.maxWaitMs === Infinity ? Infinity : router.context.clock.now() + call.maxWaitMs;
  }

  get context(): Context {
    return this.#router.context;
  }

  get specs(): readonly ScopeSpec[] {
    return [...this.#path.specs, ...this.#learned];
  }

  get isQueued(): boolean {
    return this.#waiter.state !== 'gone';
  }

  get isHolding(): boolean {
    return this.reservations.length > 0;
  }

  start(): Promise<T> {
    this.#router.typos.onCall(this.call.tags);
    this.call.nesting?.outer?.onInnerStart(this.call.nesting.isRequest);
    if (this.#path.specs.length > 1) this.#admission = this.#router.scopes.admission;
    const turn = this.#admission?.enter(this.call);
    this.#stopWatchingCost = this.call.watchCost?.((cost) => {
      this.#newCost = cost;
      this.#reprice();
    });
    if (!turn) return this.#walk();
    const nowMs = this.context.clock.now();
    this.call.report?.onWaitStart(nowMs);
    return turn.then(() => this.#walk());
  }

  /** Starts where calls are waiting already, since it would probably be blocked there. */
  #walk(): Promise<T> {
    const { specs } = this.#path;
    const busy = specs.length > 1 ? this.#router.scopes.firstBusy(specs) : undefined;
    return this.#ask(busy ?? (specs[0] as ScopeSpec));
  }

  #ask(spec: ScopeSpec): Promise<T> {
    try {
      this.#router.scopes.check(this.call);
    } catch (error) {
      return this.#fail(error);
    }
    // They do not age meanwhile, so calls cannot bunch up behind this scope.
    for (const reservation of this.reservations) reservation.park();
    if (this.#crossing?.isOverdue) this.hasTurn = true;
    return new Promise<Lease>((resolve, reject) => {
      this.onGrant = resolve;
      this.onRefusal = reject;
      this.enqueue(spec);
    }).then(
      (lease) => this.#reserve(lease),
      (error) => this.#refuse(error),
    );
  }

  enqueue(spec: ScopeSpec): void {
    if (this.#isRepriceable) this.call = { ...this.call, cost: this.#newCost as Amounts };
    if (this.call.nesting?.outer?.vacate(spec)) this.hasTurn = true;
    this.#claimScopes();
    this.scope = this.#router.scopes.open(spec);
    this.#waiter = this.scope.enqueue(this);
    this.call.report?.onWaitStart(this.#waiter.sinceMs);
  }

  #reserve(lease: Lease): T | PromiseLike<T> {
    const { scopes, context } = this.#router;
    const { isRetry, retryShare } = this.call;
    const { scope } = this;
    this.#crossing?.stop();
    const reservation = new Reservation(scope, lease, scope === scopes.shared && !isRetry ? retryShare : 0);
    this.reservations = this.isHolding ? [...this.reservations, reservation] : [reservation];
    if (lease.usableAtMs === undefined) return this.#proceed();
    return waitUntilUsable(context, scope, lease.usableAtMs, this.call.signal).then(() => this.#proceed());
  }

  #proceed(): T | PromiseLike<T> {
    const missing = this.#missing();
    if (missing) return this.#ask(missing);
    if (this.reservations.length === 1) return this.#finish(true);
    return this.#confirm();
  }

  /** Another process may have paused an earlier scope while the call was asking a later one. */
  #confirm(): Promise<T> {
    const earlier = this.reservations.slice(0, -1);
    return Promise.all(earlier.map((each) => each.confirm(this.call.signal, this.deadlineMs))).then(
      (confirmed) => (this.#missing() ? this.#proceed() : this.#finish(confirmed.every(Boolean))),
      (error) => this.#fail(error),
    );
  }

  /** The next scope to ask. Once it has those of its tags, their records tell it of any further ones. */
  #missing(): ScopeSpec | undefined {
    const path = this.#path;
    for (const spec of path.specs) if (!this.#reservationIn(spec)) return spec;
    const sharedSpec = path.specs[path.specs.length - 1] as ScopeSpec;
    const shared = this.#snapshotOf(sharedSpec);
    const home = path.home === sharedSpec ? shared : this.#snapshotOf(path.home);
    this.#learned = this.#router.learnedScopes(this.call, path, home, shared);
    if (this.#learned === NO_SPECS && this.reservations.length === path.specs.length) return undefined;
    return this.#missingLearned();
  }

  /** Also gives back a scope that its records no longer name. */
  #missingLearned(): ScopeSpec | undefined {
    const { specs } = this;
    this.#giveBack(this.reservations.filter(({ scope }) => !specs.some(({ key }) => key === scope.key)));
    return this.#learned.find((spec) => !this.#reservationIn(spec));
  }

  #finish(confirmed: boolean): T | PromiseLike<T> {
    const { call } = this;
    const { clock } = this.#router.context;
    const isGood = confirmed && !this.#takeNewUnits();
    let nowMs: number | undefined;
    if (this.#waitingSinceMs !== undefined && isGood && this.reservations.every(isValid)) {
      nowMs = clock.now();
      call.report?.grant(nowMs - this.#waitingSinceMs);
      this.#waitingSinceMs = undefined;
    }
    // Its listener may have aborted the call, or taken long.
    if (call.signal?.aborted) return this.#fail(call.signal.reason);
    if (!isGood || !this.reservations.every(isValid)) {
      this.#giveBack(this.reservations);
      this.hasTurn = this.hasWaited = true;
      return this.#walk();
    }
    for (const reservation of this.reservations) reservation.unpark();
    const permit = new CallPermit(this.#router, call, this.#path.home, this.reservations, this.ticket);
    call.report?.onPermit(call.cost, this.reservations[0] as Reservation, nowMs ?? this.#grantedAtMs);
    this.#end(permit);
    return this.#use(permit);
  }

  /** A call that states no cost is one of each unit. Returns whether `setLimits` has added one meanwhile. */
  #takeNewUnits(): boolean {
    const { cost, stated } = this.call;
    const { defaultCost } = this.#router.context.settings;
    if (cost === defaultCost || stated) return false;
    for (const unit in defaultCost) {
      if (unit in cost) continue;
      this.call = { ...this.call, cost: { ...defaultCost, ...cost } };
      this.#newCost &&= { ...defaultCost, ...this.#newCost };
      return true;
    }
    return false;
  }

  /** By its scopes' last syncs, which spares a call that never waited a look at the clock. */
  get #grantedAtMs(): number {
    return Math.max(
      ...this.reservations.map(
        ({ scope, lease }) => lease.usableAtMs ?? (scope.session.snapshot as Snapshot).localMs,
      ),
    );
  }

  /** A pool's refusal stands only if the call's home still names that pool. */
  #refuse(error: unknown): Promise<T> {
    const { pool } = this.scope.spec;
    const { destination } = this.call;
    if (pool === undefined || !destination?.route || !isTooLong(error)) return this.#fail(error);
    this.#crossing?.stop();
    this.#giveBack(this.reservations);
    return this.#router.rerouting
      .poolOf(this.#path.home, destination)
      .then((now = pool) => (now === pool ? this.#fail(error) : this.#walk()));
  }

  #fail(error: unknown): Promise<never> {
    this.#crossing?.stop();
    this.#giveBack(this.reservations);
    if (error instanceof StoreUnavailable) this.#crossing?.onStoreDown();
    this.#end(undefined);
    const nowMs = this.context.clock.now();
    this.call.report?.onWaitEnd(nowMs);
    // What becomes of a job is for the retry loop to say.
    if (this.call.use !== 'job') this.call.report?.fail(error);
    return Promise.reject(error);
  }

  #end(permit: CallPermit | undefined): void {
    this.#stopWatchingCost?.();
    this.#stopRerouting?.();
    this.#leaveAdmission();
    this.#crossing?.leaveCohort();
    this.call.nesting?.outer?.onInnerEnd(this.call.nesting.isRequest ? permit : undefined);
  }

  // What it does while it waits.

  onWait(waitMs: number): void {
    const { call } = this;
    const { key, per, pool } = this.scope.spec;
    if (!this.hasWaited) call.nesting?.outer?.seniority.onWait();
    this.hasWaited = true;
    this.#waitingSinceMs ??= this.#waiter.sinceMs;
    this.#leaveAdmission();
    if (pool !== undefined && call.destination?.route) this.#followRoute();
    if (key !== undefined) call.watcher?.onNarrowWait();
    // Models are few, so the next item probably needs this one too.
    call.nesting?.outer?.onInnerWait(
      per.some((name) => call.tags.get(name)?.value !== call.tags.get(MODEL)?.value),
    );
    if (this.#path.specs.length + this.#learned.length === 1) return;
    this.#crossing ??= new CrossingWait(this.#router, this);
    this.#crossing.start(waitMs);
  }

  moveTo(spec: ScopeSpec): void {
    if (!this.isQueued) return;
    this.#crossing?.onMove(spec);
    this.withdraw();
    this.hasTurn = false;
    this.enqueue(spec);
  }

  withdraw(): void {
    this.scope.withdraw(this.#waiter);
  }

  stepBack(): void {
    this.#giveBack(this.reservations);
    this.hasTurn = false;
    // Later, since the scope may be going through its queue now.
    if (this.#isRepriceable) queueMicrotask(() => this.#reprice());
  }

  /** Waits on in the same place, for its new cost. One that holds a reservation or is in no queue takes it later. */
  #reprice(): void {
    if (this.#isRepriceable && this.#waiter) this.moveTo(this.scope.spec);
  }

  get #isRepriceable(): boolean {
    return this.#newCost !== undefined && !this.isHolding && !sameAmounts(this.#newCost, this.call.cost);
  }

  /**
   * Makes blocked calls of a lower priority give back what they keep of its scopes. Of all its scopes: otherwise one
   * that is granted together with it would leave with what it needs next.
   */
  #claimScopes(): void {
    const { crossings, scopes } = this.#router;
    if (crossings.kept.size === 0) return;
    for (const spec of this.specs) {
      const scope = scopes.find(spec);
      if (scope) crossings.kept.get(scope)?.yieldTo(this.call);
    }
  }

  #followRoute(): void {
    const { home } = this.#path;
    this.#stopRerouting ??= this.#router.rerouting.watch(home, {
      destination: this.call.destination,
      waitIn: (pool) => {
        const { pool: current = pool } = this.scope.spec;
        if (pool === current || !this.isQueued) return;
        const spec = poolSpec(home, pool);
        this.#learned = this.#learned.map((each) => (each.pool === undefined ? each : spec));
        this.moveTo(spec);
        this.#giveBack(this.reservations);
      },
    });
  }

  #reservationIn({ key }: ScopeSpec): Reservation | undefined {
    for (const reservation of this.reservations) if (reservation.scope.key === key) return reservation;
    return undefined;
  }

  /** Of a scope in which it has a reservation. */
  #snapshotOf(spec: ScopeSpec): Snapshot {
    return this.#reservationIn(spec)?.scope.session.snapshot as Snapshot;
  }

  #giveBack(reservations: readonly Reservation[]): void {
    this.reservations = this.reservations.filter((each) => !reservations.includes(each));
    for (const reservation of reservations) reservation.giveBack();
  }

  #leaveAdmission(): void {
    const admission = this.#admission;
    this.#admission = undefined;
    admission?.leave();
  }
}

const isValid = (reservation: Reservation): boolean => reservation.isValid;
const isTooLong = (error: unknown): boolean => error instanceof RateLimited && error.reason !== 'closed';
