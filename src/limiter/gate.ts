import { hasSlack, holdFor, isWatched } from '../core/admission.js';
import { StoreUnavailable } from '../core/errors.js';
import type { Hold } from '../core/hold.js';
import type { Limit } from '../core/limits.js';
import { addShare, countsSlots, holdsAnything, RENEW_MS, remove } from '../core/members.js';
import { spanMs } from '../core/meter.js';
import type { Member, QuotaRecord } from '../core/record.js';
import { advance } from '../core/upkeep.js';
import { onAbort } from './abort.js';
import { newAlarm } from './alarms.js';
import { Claim } from './claim.js';
import type { Call, Context } from './context.js';
import { findDead } from './holders.js';
import { Outage } from './outage.js';
import { deadlineOf, Queue } from './queue.js';
import { outlasts, Review } from './review.js';
import { afterMicrotasks, inMicrotask } from './runtime.js';
import { type Edit, Seat, type View } from './seat.js';
import { demandOf, grantCall, leadMs, type Served, serve } from './serve.js';

/** How often a waiter looks for a refund or a `resume`. Keys can be very many, so they look less often. */
const POLL_MS = { shared: 100, key: 1000, pool: 250 } as const;
/** How often the first few in line check that the holders in their way are alive. */
const LIFE_CHECK_MS = 300;
const LIFE_CHECKERS = 4;

/** The calls of one limiter that wait on one record, and the loop that asks the store for them. */
export class Gate {
  readonly context: Context;
  readonly role: 'shared' | 'key' | 'pool';
  readonly key: string | undefined;
  readonly seat: Seat;
  readonly queue: Queue;
  /** How many of its permits wait at a later gate. They are checked again before use, so need no renewal. */
  parked = 0;

  readonly #alarm = newAlarm(() => this.pump());
  #served: Served | undefined;
  #updating = false;
  /** Something happened that the update under way may have missed. */
  #behind = false;
  #scheduled: 'soon' | 'lazily' | undefined;
  /** How long news of a call may wait for the next update: `undefined` for not at all. */
  #lingerMs: number | undefined;
  #lingerUntilMs = Infinity;
  #outage: Outage | undefined;
  #afterUpdate: (() => void)[] = [];
  #lifeCheck: 'running' | 'done' | undefined;
  #lifeCheckedMs = -Infinity;
  #stopHints: (() => void) | undefined;
  #stopExitHook: (() => void) | undefined;

  constructor(context: Context, role: Gate['role'], key: string | undefined, limits: readonly Limit[]) {
    this.context = context;
    this.role = role;
    this.key = key;
    this.seat = new Seat(context, key, limits);
    this.queue = new Queue(context, () => this.#soon());
  }

  get countsSlots(): boolean {
    return this.seat.view !== undefined && countsSlots(this.seat.view.record);
  }

  get isIdle(): boolean {
    const { queue, seat } = this;
    return (
      queue.size === 0 &&
      !this.#updating &&
      !this.#scheduled &&
      !seat.hasNotes &&
      !holdsAnything(seat.holding)
    );
  }

  /** The last update failed. */
  get isCutOff(): boolean {
    return this.#outage?.error !== undefined;
  }

  /** A parked permit is in use now, so its lease must be renewed. */
  unpark(): void {
    this.parked--;
    if (this.context.store.inMemory || this.#alarm.index >= 0) return;
    this.context.alarms.set(this.#alarm, this.context.clock.now() + RENEW_MS, this.queue.size > 0);
  }

  /** A permit without a promise, when the record is in memory, has no other member, and has room. */
  takeNow(call: Call): Claim | undefined {
    const { seat } = this;
    if (!seat.liveNow || this.queue.size > 0 || seat.hasNotes || this.#updating) return undefined;
    if (!this.#isAlone()) this.pump();
    if (!seat.view || !this.#isAlone()) return undefined;
    const { record, member } = seat.view;
    const nowMs = seat.liveNow();
    advance(record, nowMs);
    const demand = demandOf(seat.texts, call);
    return holdFor(record, demand, nowMs)
      ? undefined
      : new Claim(this, call, grantCall(record, member, call, demand, nowMs));
  }

  enqueue(call: Call, work?: unknown): Promise<Claim> {
    return new Promise((resolve) => {
      this.queue.add(call, work, resolve);
      this.#soon();
    });
  }

  /** Runs `edit` inside an update, and resolves to its result once that is stored, or fails as `call` would. */
  ask<T>(
    edit: (record: QuotaRecord, stampMs: number, nowMs: number) => T,
    { signal, maxWaitMs = Infinity }: Partial<Call> = {},
    quiet = false,
  ): Promise<T> {
    let stopWatching: (() => void) | undefined;
    return new Promise<T>((resolve, fail) => {
      if (signal?.aborted) throw signal.reason;
      stopWatching = signal && onAbort(signal, () => fail(signal.reason));
      let result: T;
      const keepResult: Edit = (...given) => {
        result = edit(...given);
      };
      this.seat.post({ edit: keepResult, quiet, maxWaitMs, done: () => resolve(result), fail });
      this.pump();
    }).finally(stopWatching);
  }

  /** Has what happened to a permit stored soon. While that can delay nobody, it rides with the next grant. */
  poke(): void {
    const { seat } = this;
    if (seat.liveNow && this.queue.size === 0 && !seat.hasNotes && this.#isAlone()) return;
    if (this.#lingerMs === undefined) this.#soon();
    else if (this.#lingerMs > 0) this.#linger(this.#lingerMs);
    else if (!this.#scheduled) {
      this.#scheduled = 'lazily';
      afterMicrotasks(() => this.#scheduled === 'lazily' && this.pump());
    }
  }

  /** Like `poke`, but a file is written before this returns, in case the caller blocks next. */
  flush(): void {
    if (this.#lingerMs === undefined && this.context.store.presence) this.pump();
    else this.poke();
  }

  /** What is about to be told should not linger. */
  hurry(): void {
    this.#lingerMs = undefined;
  }

  /** Resolves once what is pending has been stored, or has failed to be. */
  settled(): Promise<void> {
    if (!this.#updating && !this.#scheduled && !this.seat.hasNotes && !this.seat.leaving)
      return Promise.resolve();
    return new Promise((resolve) => {
      this.#afterUpdate.push(resolve);
      this.pump();
    });
  }

  /** Asks the store now, or as soon as the update under way is over. */
  pump(): void {
    this.#scheduled = undefined;
    if (this.#updating) {
      this.#behind = true;
      this.#endure();
      return;
    }
    this.#updating = true;
    this.#behind = false;
    try {
      const update = this.seat.update(this.#decide, this.#committed);
      if (!update) this.#finish();
      else {
        this.#outage ??= new Outage(this.context);
        this.#endure();
        update.then(
          () => this.#finish(),
          (error) => this.#failed(error),
        );
      }
    } catch (error) {
      this.#failed(error);
    }
  }

  /** Lets go of the store. The gate still works afterwards, for a permit that is settled late. */
  close(): void {
    this.context.alarms.set(this.#alarm, Infinity);
    this.#stopExitHook?.();
    this.#stopExitHook = undefined;
    this.seat.close();
  }

  #isAlone(): boolean {
    const { view } = this.seat;
    return view !== undefined && view.record.members.length === 1 && view.record.members[0] === view.member;
  }

  #soon(): void {
    if (this.#scheduled === 'soon') return;
    this.#scheduled = 'soon';
    inMicrotask(this.#pumpIfDue);
  }

  readonly #pumpIfDue = (): void => {
    if (this.#scheduled === 'soon') this.pump();
  };

  #linger(lingerMs: number): void {
    const atMs = this.context.clock.now() + lingerMs;
    if (this.#updating) this.#lingerUntilMs = Math.min(this.#lingerUntilMs, atMs);
    else
      this.context.alarms.set(
        this.#alarm,
        this.#alarm.index < 0 ? atMs : Math.min(this.#alarm.atMs, atMs),
        true,
      );
  }

  readonly #decide = (record: QuotaRecord, member: Member, nowMs: number): boolean => {
    this.#behind = false;
    this.#lingerUntilMs = Infinity;
    this.#served = serve(this.context, this.queue, record, member, nowMs);
    return this.#served.changed;
  };

  readonly #committed = (view: View): void => {
    const { context, queue, seat } = this;
    const { grants } = this.#served as Served;
    const waited: number[] = [];
    for (const { waiter, grant } of grants) {
      addShare(seat.holding, grant);
      const claim = new Claim(this, waiter.call, grant);
      claim.work = waiter.work;
      claim.grantedLocalMs = view.localMs;
      claim.usableLocalMs = view.localMs + (grant.atMs - view.nowMs);
      // It was aborted or refused while the store was being asked.
      if (!waiter.lane) claim.cancel();
      else {
        if (waiter.held && context.settings.onEvent)
          waited.push(Math.floor(claim.usableLocalMs - waiter.sinceMs));
        queue.remove(waiter);
        waiter.resolve(claim);
      }
    }
    for (const waitedMs of waited) context.emit({ type: 'grant', waitedMs });
  };

  #finish(): void {
    const { context, queue, seat } = this;
    const view = seat.view as View;
    const { hold, held } = this.#served as Served;
    this.#served = this.#outage = undefined;
    const waiting = queue.size;
    // While a remote store was asked, another call may have come to the front, of which the hold says nothing.
    if (hold && held === queue.first) this.#review(hold, view);
    this.#updating = false;

    this.#lingerMs = this.#lingerFor(view);
    this.#listen(
      queue.size > 0 && hold !== undefined && (context.store.inMemory || hold.untilMs <= view.nowMs),
    );
    this.#stopExitHook ??= context.store.onExit?.(() => this.#exit());
    this.#setAlarm(hold, view);
    if (this.#behind || queue.size < waiting || queue.first !== held) this.#soon();
    else if (this.isIdle) context.rested(this);
    if (!this.#behind) for (const resolve of this.#afterUpdate.splice(0)) resolve();
  }

  #review(hold: Hold, view: View): void {
    const review = new Review(this.context, this.queue, view);
    if (!this.#checkHolders(hold, view, review.callsAhead)) review.run(hold, this.role !== 'shared');
  }

  /** Finds out whether holders in the way have died. Returns true if a refusal must wait for the result. */
  #checkHolders(hold: Hold, view: View, callsAhead: number): boolean {
    const { presence } = this.context.store;
    if (!presence || hold.certain || this.#lifeCheck === 'done') {
      if (this.#lifeCheck === 'done') this.#lifeCheck = undefined;
      return false;
    }
    const { mostUrgent } = this.queue;
    const refusing = mostUrgent !== undefined && outlasts(hold, mostUrgent, view);
    if (this.#lifeCheck) return refusing;
    if (!refusing && (callsAhead >= LIFE_CHECKERS || view.localMs < this.#lifeCheckedMs + LIFE_CHECK_MS))
      return false;
    const holders = view.record.members.filter(
      (other) => other !== view.member && other.address !== undefined && holdsAnything(other.holding),
    );
    if (holders.length === 0) return false;
    this.#lifeCheck = 'running';
    this.#lifeCheckedMs = view.localMs;
    void findDead(presence, holders).then((ids) => {
      this.#lifeCheck = 'done';
      for (const id of ids) this.seat.tell((record, stampMs) => remove(record, id, stampMs));
      this.pump();
    });
    return refusing;
  }

  #lingerFor({ record, nowMs }: View): number | undefined {
    if (this.context.store.inMemory) return undefined;
    // On a slow store every write crowds out another. Stamps are exact however late they are written.
    const lead = leadMs(this.context);
    if (lead >= 10 && !isWatched(record))
      return Math.min(lead, ...record.meters.map((meter) => spanMs(meter) / 8));
    return hasSlack(record, nowMs) ? 0 : undefined;
  }

  #listen(wanted: boolean): void {
    if (wanted) this.#stopHints ??= this.seat.cell.watch(() => this.#soon());
    else {
      this.#stopHints?.();
      this.#stopHints = undefined;
    }
  }

  #setAlarm(hold: Hold | undefined, { record, member, nowMs, localMs }: View): void {
    const { context, queue } = this;
    const { inMemory } = context.store;
    let atMs = this.#lingerUntilMs;
    const keepAlive = queue.size > 0 || atMs < Infinity;
    // Behind its own parked permit, a key has nothing to look for until that one moves.
    if (hold && queue.size > 0 && (hold.certain || this.parked === 0)) {
      const leadInMs = hold.certain && !record.pauses ? leadMs(context) : 0;
      const waitMs = hold.lookAtMs - nowMs;
      atMs = Math.min(atMs, localMs + (waitMs > leadInMs ? waitMs - leadInMs : Math.max(waitMs, 1e-3)));
      if (!inMemory) atMs = Math.min(atMs, localMs + POLL_MS[this.role]);
    }
    const deadlineMs = queue.mostUrgent ? deadlineOf(queue.mostUrgent) : Infinity;
    if (deadlineMs > localMs) atMs = Math.min(atMs, deadlineMs);
    else if (!this.#lifeCheck) atMs = localMs + 1;
    const { unsent, slots } = member.holding;
    const inUse = Math.max(unsent.requests ?? 0, slots) > this.parked || this.parked === 0;
    if (!inMemory && inUse && holdsAnything(member.holding)) atMs = Math.min(atMs, localMs + RENEW_MS);
    context.alarms.set(this.#alarm, atMs, keepAlive);
  }

  #failed(error: unknown): void {
    this.#updating = false;
    this.#served = undefined;
    this.#lingerMs = undefined;
    this.#outage ??= new Outage(this.context);
    this.#outage.error = error;
    if (!(error instanceof StoreUnavailable && error.transient)) {
      this.queue.refuseEach(() => error);
      this.seat.failAwaited(() => error);
    }
    this.#listen(false);
    this.#endure();
    for (const resolve of this.#afterUpdate.splice(0)) resolve();
  }

  /** While the store does not answer: refuses those who have waited enough, and looks again shortly. */
  #endure(): void {
    if (!this.#outage) return;
    const { queue, seat } = this;
    const atMs = this.#outage.endure(queue, seat);
    this.context.alarms.set(this.#alarm, atMs, queue.size > 0 || seat.isAwaited);
  }

  #exit(): void {
    // An idle member's entry lapses by itself. Only the shared record is worth a write to tidy it.
    if (this.isIdle && this.role !== 'shared') return;
    for (let waiter = this.queue.first; waiter; waiter = this.queue.first) this.queue.remove(waiter);
    this.seat.leaving = true;
    this.#updating = false;
    this.pump();
  }
}
