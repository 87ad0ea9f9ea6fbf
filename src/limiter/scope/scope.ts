import type { Blocker } from '../../core/blocker.js';
import { StoreUnavailable } from '../../core/errors.js';
import { cancellation, type RecordEvent } from '../../core/events.js';
import { countsSlots, holdsAnything, RENEW_MS, remove } from '../../core/members.js';
import { deferralOf, mayRest, needsHints, nextLookInMs, renewalInMs } from '../../core/schedule.js';
import type { Snapshot, Transaction } from '../../core/transaction.js';
import { onAbort } from '../support/abort.js';
import type { Context } from './context.js';
import { LivenessCheck } from './liveness.js';
import { Outage } from './outage.js';
import { SyncScheduler, type Urgency } from './scheduler.js';
import { Session, type Update } from './session.js';
import { LoadShedder } from './shedding.js';
import type { ScopeSpec } from './specs.js';
import { type Request, type Waiter, WaitQueue } from './wait-queue.js';

/** A wait for a release needs no timer in memory, but only a timer keeps the process alive for it. */
const KEEP_ALIVE_MS = 86_400_000;

/** What a scope reports to whoever made it. */
export interface ScopeOwner {
  onWait(scope: Scope): void;
  onSynced(scope: Scope): void;
  /** Notes whether the scope `isResting`, and returns how long it may then go without a poll. */
  restMs(scope: Scope, isResting: boolean): number;
  onStoreFailure(): void;
  onIdle(scope: Scope): void;
}

/** `again` says that something was asked for which the sync under way may have missed. */
type ScopeState =
  | { is: 'idle' }
  | { is: 'syncing'; again: boolean; outage: Outage | undefined }
  | { is: 'down'; outage: Outage };

const IDLE: ScopeState = { is: 'idle' };

/** One record, a member's calls that wait for it, and the loop that syncs the two. */
export class Scope {
  readonly key: string | undefined;
  readonly spec: ScopeSpec;
  readonly session: Session;
  readonly queue: WaitQueue;

  readonly #context: Context;
  readonly #owner: ScopeOwner;
  readonly #scheduler: SyncScheduler;
  readonly #pollMs: number;
  #state = IDLE;
  /** How many of its leases belong to calls that are asking another scope. */
  #parked = 0;
  #liveness: LivenessCheck | undefined;
  #stopExitHook: (() => void) | undefined;

  constructor(context: Context, owner: ScopeOwner, spec: ScopeSpec) {
    this.#context = context;
    this.#owner = owner;
    this.key = spec.key;
    this.spec = spec;
    // No hint is lost in memory, so there is nothing to poll for.
    this.#pollMs = context.store.inMemory ? Infinity : spec.pollMs;
    this.session = new Session(context, spec);
    this.queue = new WaitQueue(context, () => this.requestSync('prompt'));
    this.#scheduler = new SyncScheduler(context, (isByTimer) => this.#sync(isByTimer));
  }

  get countsSlots(): boolean {
    const { snapshot } = this.session;
    return snapshot !== undefined && countsSlots(snapshot.record);
  }

  /** Whether the record has yet to be told something. */
  get isBehind(): boolean {
    const { outbox, leaving } = this.session;
    return this.#state.is === 'syncing' || this.#scheduler.owesSync || outbox.events.length > 0 || leaving;
  }

  get isIdle(): boolean {
    return this.queue.size === 0 && !this.isBehind && !holdsAnything(this.session.holding);
  }

  /** Whether the last sync failed. */
  get isCutOff(): boolean {
    return this.#outage?.error !== undefined;
  }

  /** Queues a call. This is the only way to a lease, on every store. */
  enqueue(request: Request): Waiter {
    const { clock, settings } = this.#context;
    const waiter = this.queue.add(request, clock.now());
    // Behind a call that waits anyway, a newcomer that cannot be refused is no reason to ask a slow store now.
    const canWait =
      waiter.previous &&
      waiter.deadlineMs === Infinity &&
      settings.maxQueue === Infinity &&
      !request.isHolding;
    this.requestSync(canWait ? 'minor' : 'prompt');
    return waiter;
  }

  /** The call goes on waiting in another scope. */
  withdraw(waiter: Waiter): void {
    this.queue.remove(waiter);
    this.requestSync('prompt');
  }

  requestSync(urgency: Urgency): void {
    this.#hookExit(true);
    this.#scheduler.request(urgency, this.session.holding.slots);
  }

  /** Syncs at `atMs` at the latest. */
  wakeBy(atMs: number): void {
    this.#scheduler.wakeBy(atMs, false);
  }

  /** Applies `event` in a sync, and resolves to its result once that is stored. */
  request<T>(
    event: RecordEvent<T>,
    options: {
      signal?: AbortSignal | undefined;
      deadlineMs?: number;
      readOnly?: boolean;
      impatient?: boolean;
    } = {},
  ): Promise<T> {
    const { signal, deadlineMs, readOnly, impatient } = options;
    let stopWatching: (() => void) | undefined;
    const stored = new Promise<T>((resolve, reject) => {
      if (signal?.aborted) throw signal.reason;
      stopWatching = signal && onAbort(signal, () => reject(signal.reason));
      let result: T;
      const apply: RecordEvent = (record, atMs, nowMs) => {
        result = event(record, atMs, nowMs);
      };
      this.session.outbox.post(
        apply,
        { resolve: () => resolve(result), reject, deadlineMs, impatient },
        readOnly,
      );
      this.requestSync('urgent');
    });
    return stopWatching ? stored.finally(stopWatching) : stored;
  }

  /** Resolves once all that is pending has been stored. Rejects as a call would if the store is down. */
  async flush(): Promise<void> {
    if (this.isBehind || this.isCutOff) await this.request(() => {}, { readOnly: true });
  }

  /** Like `flush`, but resolves at the store's first failure too. */
  async tryFlush(): Promise<void> {
    if (this.isBehind) await this.request(() => {}, { readOnly: true, impatient: true }).catch(() => {});
  }

  /** A lease's call goes on to ask another scope. It is checked again before use, so it needs no renewal. */
  park(): void {
    this.#parked++;
  }

  unpark(): void {
    this.#parked--;
    // The calls behind it have stopped looking for room, and its own next step may be long in coming.
    if (this.queue.size > 0) this.requestSync('minor');
    else if (this.session.leased) this.wakeBy(this.#context.clock.now() + RENEW_MS);
  }

  /** Lets go of the store. The scope still works afterwards, for a permit that is settled late. */
  close(): void {
    this.session.outbox.rejectEach(() => this.#outage?.error);
    // A failed write may have stored a slot that no lease will end, so it must still be taken back.
    if (this.isCutOff && this.session.address !== undefined) this.#endureOutage();
    else this.#scheduler.wakeAt(Infinity);
    this.#scheduler.onIdle();
    this.#hookExit(false);
    this.session.close();
  }

  get #outage(): Outage | undefined {
    return this.#state.is === 'idle' ? undefined : this.#state.outage;
  }

  #sync(isByTimer = false): void {
    if (isByTimer) this.#outage?.onTimer();
    this.#scheduler.onServed();
    if (this.#state.is === 'syncing') {
      this.#state.again = true;
      this.#endureOutage();
      return;
    }
    const state: ScopeState = { is: 'syncing', again: false, outage: this.#outage };
    this.#state = state;
    this.#scheduler.onStart();
    let update: Update<Waiter> | Promise<Update<Waiter>>;
    try {
      update = this.session.update(
        this.queue,
        () => {
          state.again = false;
          this.#scheduler.onAttempt();
        },
        () => {
          // A store that answers is not down, however long its queue of writers.
          state.outage = new Outage(this.#context, true);
          this.#endureOutage();
        },
      );
    } catch (error) {
      this.#onFailure(error);
      return;
    }
    if ('then' in update) {
      state.outage ??= new Outage(this.#context);
      this.#endureOutage();
      update.then(
        (accepted) => this.#onSuccess(accepted, state),
        (error) => this.#onFailure(error),
      );
    } else this.#onSuccess(update, state);
  }

  #onSuccess(update: Update<Waiter>, state: ScopeState & { is: 'syncing' }): void {
    const { queue, session } = this;
    const { snapshot, grants } = update.transaction;
    const { blocked } = grants;
    state.outage = undefined;
    session.commit(update, this.#deliver);
    this.#owner.onSynced(this);
    const waiting = queue.size;
    // While a remote store was asked, another call may have come to the front, of which `blocked` says nothing.
    if (blocked && blocked.waiter === queue.first) this.#shed(blocked.blocker, snapshot);
    this.#state = IDLE;

    const blocker = queue.size > 0 ? blocked?.blocker : undefined;
    const restMs = this.#owner.restMs(this, blocker !== undefined && mayRest(snapshot, blocker));
    const pollMs = Math.max(this.#pollMs, restMs);
    const hasRules = this.#context.settings.rules.all.length > 0;
    const wantsHints =
      blocker !== undefined && (this.#pollMs === Infinity || needsHints(snapshot, blocker, hasRules));
    this.#scheduler.watch(wantsHints ? session.cell : undefined, session.id);
    this.#scheduler.onSuccess(
      deferralOf(snapshot),
      this.#nextSyncMs(snapshot, blocker, pollMs),
      queue.size > 0,
    );
    if (state.again || queue.size < waiting || queue.first !== blocked?.waiter) this.requestSync('prompt');
    if (!this.isIdle) {
      this.#hookExit(true);
      return;
    }
    this.#hookExit(false);
    this.#scheduler.onIdle();
    this.#owner.onIdle(this);
  }

  readonly #deliver = ({ grants }: Transaction<Waiter>): void => {
    for (const { waiter, grant } of grants.granted) {
      if (waiter.state === 'gone') {
        // It was aborted, refused or withdrawn while the store was being asked.
        this.session.outbox.post(cancellation(grant, grant.cost, undefined));
        this.requestSync('minor');
        continue;
      }
      this.queue.remove(waiter, true);
      waiter.request.onGrant(this.session.hold(grant));
    }
  };

  #shed(blocker: Blocker, snapshot: Snapshot): void {
    const { presence } = this.#context.store;
    this.#liveness ??= presence && new LivenessCheck(presence, (deadIds) => this.#removeDead(deadIds));
    const shedder = new LoadShedder(
      this.#context,
      this.spec,
      this.queue,
      snapshot,
      this.session.holding.slots,
    );
    if (this.#liveness?.defers(blocker, snapshot, shedder.callsAhead, shedder.wouldRefuse(blocker))) return;
    shedder.run(blocker, (waiter, waitMs) => this.#onWait(waiter, waitMs));
  }

  #onWait({ request }: Waiter, waitMs: number): void {
    this.#owner.onWait(this);
    request.onWait(waitMs);
  }

  #removeDead(ids: readonly string[]): void {
    for (const id of ids) this.session.outbox.post((record, atMs) => remove(record, id, atMs));
    this.requestSync('urgent');
  }

  /** The first of: the end of the `blocker` on its calls, a call's deadline, and the renewal of its leases. */
  #nextSyncMs(snapshot: Snapshot, blocker: Blocker | undefined, pollMs: number): number {
    const { member, localMs } = snapshot;
    let inMs = renewalInMs(member, this.#parked);
    // Behind its own parked lease, a scope has nothing to look for until that one moves.
    if (blocker && (this.#parked === 0 || blocker.certain)) {
      const lookInMs = nextLookInMs(snapshot, blocker, pollMs);
      inMs = Math.min(inMs, lookInMs < Infinity ? lookInMs : KEEP_ALIVE_MS);
    }
    const deadlineMs = this.queue.mostUrgent?.deadlineMs ?? Infinity;
    // A deadline that has passed is still waiting for a liveness check.
    return Math.min(localMs + inMs, deadlineMs > localMs ? deadlineMs : localMs + 1);
  }

  #onFailure(error: unknown): void {
    const outage = this.#outage ?? new Outage(this.#context);
    this.#state = { is: 'down', outage };
    outage.onFailure(error);
    const mayPass = error instanceof StoreUnavailable && error.transient;
    if (!mayPass) this.queue.rejectEach(() => error);
    this.session.outbox.rejectEach(({ impatient }) => (impatient || !mayPass) && error);
    this.#owner.onStoreFailure();
    this.#scheduler.onFailure();
    this.#endureOutage();
  }

  /** While the store does not answer: rejects those who have waited enough, and tries again shortly. */
  #endureOutage(): void {
    const { queue, session } = this;
    const atMs = this.#outage?.endure(queue, session);
    if (atMs !== undefined) this.#scheduler.wakeAt(atMs, queue.size > 0 || session.outbox.isAwaited);
  }

  /** While the scope is not idle, an exit of the process must leave its record in order. */
  #hookExit(wanted: boolean): void {
    if (wanted) this.#stopExitHook ??= this.#context.store.onExit?.(() => this.#onExit());
    else {
      this.#stopExitHook?.();
      this.#stopExitHook = undefined;
    }
  }

  #onExit(): void {
    for (let waiter = this.queue.first; waiter; waiter = this.queue.first) this.queue.remove(waiter);
    this.session.leave();
    // A listener may have called `process.exit` in the middle of a sync.
    this.#state = IDLE;
    this.#sync();
  }
}
