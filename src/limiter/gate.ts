import { datesGrants, holdFor } from '../core/admission.js';

import { StoreUnavailable } from '../core/errors.js';
import type { Hold } from '../core/hold.js';
import type { Limit } from '../core/limits.js';
import { addShare, countsSlots, holdsAnything, RENEW_MS, remove } from '../core/members.js';
import type { Member, QuotaRecord } from '../core/record.js';
import { advance } from '../core/upkeep.js';
import { onAbort } from './abort.js';

import { Claim, type Grant } from './claim.js';
import type { Call, Context } from './context.js';
import { LifeCheck } from './holders.js';
import { type Edit, noteOf } from './notes.js';
import { Outage } from './outage.js';
import { Prompter } from './prompter.js';
import { Queue, sinceOf, type Waiter } from './queue.js';
import { outlasts, Review } from './review.js';
import { Seat, type View } from './seat.js';
import { demandOf, grantCall, type Served, serve } from './serve.js';
import { Spares } from './spares.js';
import { lingerMs, needsHints, nextLookMs } from './timing.js';

/** The calls of one limiter that wait on one record, and the loop that asks the store for them. */
export class Gate {
  readonly context: Context;
  readonly role: 'shared' | 'key' | 'pool';
  readonly key: string | undefined;
  readonly seat: Seat;
  readonly queue: Queue;
  /** How many of its permits wait at a later gate. They are checked again before use, so need no renewal. */
  parked = 0;

  readonly #prompter: Prompter;
  #updating = false;
  /** Something happened that the update under way may have missed. */
  #behind = false;
  #served: Served | undefined;
  #awaitsRelease = false;
  /** Those who wait in `settled`, and how many of them the update under way serves. */
  readonly #settling: (() => void)[] = [];
  #settlingServed = 0;
  #outage: Outage | undefined;
  /** Only for the shared quota in a file: keys are too many, and Redis is too far for a spare to be fresh. */
  readonly #spares: Spares | undefined;
  #lifeCheck: LifeCheck | undefined;

  #stopExitHook: (() => void) | undefined;

  constructor(context: Context, role: Gate['role'], key: string | undefined, limits: readonly Limit[]) {
    this.context = context;
    this.role = role;
    this.key = key;
    this.seat = new Seat(context, key, limits);
    this.#spares = role === 'shared' && context.store.presence ? new Spares() : undefined;
    this.#prompter = new Prompter(context, () => this.pump());
    this.queue = new Queue(context, () => this.#prompter.soon());
  }

  get countsSlots(): boolean {
    return this.seat.view !== undefined && countsSlots(this.seat.view.record);
  }

  get isIdle(): boolean {
    return this.queue.size === 0 && !this.#isBusy() && !holdsAnything(this.seat.holding);
  }

  /** Then the next update is at most a moment away, and no limit is near. */
  get hasSpares(): boolean {
    return this.#spares?.any === true;
  }

  /** The last update failed. */
  get isCutOff(): boolean {
    return this.#outage?.error !== undefined;
  }

  /** A permit without a promise: a spare, or one from a record in memory that has no other member. */
  takeNow(call: Call): Claim | undefined {
    const { seat } = this;
    if (this.queue.size > 0 || this.#updating) return undefined;
    if (!seat.liveNow) return this.#takeSpare(call);
    if (!seat.isLiveAndAlone && this.role === 'shared') this.pump();
    if (!seat.view || !seat.isLiveAndAlone) return undefined;
    const { record, member } = seat.view;
    const demand = demandOf(seat.texts, call);
    // What fitted at the record's last time fits now, which spares a reading of the clock.
    let nowMs = record.atMs;
    if (datesGrants(record) || holdFor(record, demand, nowMs)) {
      nowMs = seat.liveNow();
      advance(record, nowMs);
      if (holdFor(record, demand, nowMs)) return undefined;
    }
    return new Claim(this, call, grantCall(record, member, call, demand, nowMs), seat.view);
  }

  enqueue(call: Call, work?: unknown): Promise<Claim> {
    return new Promise((resolve) => {
      const waiter = this.queue.add(call, work, resolve, this.#outage !== undefined);
      // Behind a call that waits anyway, a newcomer that needs no verdict is no reason to ask the store now.
      const canWait =
        waiter.previous && call.maxWaitMs === Infinity && this.context.settings.maxQueue === Infinity;
      if (canWait && this.#prompter.lingerMs) this.poke();
      else if (canWait && !waiter.extras && this.#awaitsRelease && this.seat.isLiveAndAlone)
        this.#prompter.later();
      else this.#prompter.soon();
    });
  }

  /** Runs `edit` inside an update, and resolves to its result once that is stored, or fails as `call` would. */
  ask<T>(edit: (...given: Parameters<Edit>) => T, call?: Call, quiet = false): Promise<T> {
    const { live, liveNow } = this.seat;
    if (quiet && live && liveNow) {
      const nowMs = liveNow();
      advance(live.record, nowMs);
      return Promise.resolve(edit(live.record, nowMs, nowMs));
    }
    const signal = call?.signal;
    let stopWatching: (() => void) | undefined;
    const asked = new Promise<T>((resolve, fail) => {
      if (signal?.aborted) throw signal.reason;
      stopWatching = signal && onAbort(signal, () => fail(signal.reason));
      let result: T;
      const keepResult: Edit = (...given) => {
        result = edit(...given);
      };
      this.seat.notes.post(
        noteOf(keepResult, { quiet, maxWaitMs: call?.maxWaitMs, done: () => resolve(result), fail }),
      );
      this.pump();
    });
    return stopWatching ? asked.finally(stopWatching) : asked;
  }

  /** A parked permit is in use now, so its lease must be renewed. */
  unpark(): void {
    this.parked--;
    if (!this.context.store.inMemory)
      this.#prompter.by(this.context.clock.now() + RENEW_MS, this.queue.size > 0);
  }

  /** Has what happened to a permit stored soon. While that can delay nobody, it rides with the next grant. */
  poke(): void {
    // A live record has the news already. A key that falls idle needs an update all the same, to expire.
    const { queue, seat, role } = this;
    if (queue.size === 0 && seat.isLiveAndAlone && (role === 'shared' || holdsAnything(seat.holding))) return;
    this.#prompter.leisurely(this.#updating);
    this.#hookExit(true);
  }

  /** Like `poke`, for news that can end no wait sooner. */
  inform(): void {
    if (!this.#prompter.hasAlarm || !this.seat.isLiveAndAlone) this.poke();
  }

  /** Like `poke`, but a file is written before this returns, in case the caller blocks next. */
  flush(): void {
    if (this.#prompter.lingerMs === undefined && this.context.store.presence) this.pump();
    else this.poke();
  }

  /** What is about to be told must not linger. */
  hurry(): void {
    this.#prompter.lingerMs = undefined;
  }

  /** Resolves once what is pending has been stored, or has failed to be. */
  settled(): Promise<void> {
    if (!this.#isBusy() && !this.seat.leaving) return Promise.resolve();
    return new Promise((resolve) => {
      this.#settling.push(resolve);
      this.pump();
    });
  }

  /** Asks the store now, or as soon as the update under way is over. */
  pump(): void {
    this.#prompter.prompted();
    if (this.#updating) {
      this.#behind = true;
      this.#endure();
      return;
    }
    this.#updating = true;
    this.#spares?.giveBack(this.seat.holding);
    this.#prompter.hinted = false;
    try {
      const update = this.seat.update(this.#decide, this.#deliver);
      if (update) {
        this.#outage ??= new Outage(this.context);
        this.#endure();
        update.then(
          () => this.#finish(),
          (error) => this.#fail(error),
        );
        return;
      }
    } catch (error) {
      this.#fail(error);
      return;
    }
    this.#finish();
  }

  /** Lets go of the store. The gate still works afterwards, for a permit that is settled late. */
  close(): void {
    this.seat.notes.failAwaited(() => this.#outage?.error);
    // Where slots are no leases, one that a failed write may have stored must still be taken back.
    if (this.isCutOff && this.context.store.presence) this.#endure();
    else this.#prompter.at(Infinity);
    this.#hookExit(false);
    this.seat.close();
  }

  #takeSpare(call: Call): Claim | undefined {
    const { view, holding } = this.seat;
    // News that must not linger, such as a refusal, goes before any spare.
    if (!view || !this.#spares?.any || this.#prompter.lingerMs !== 0) return undefined;
    const grant = this.#spares.take(call, holding, view, this.context.clock.now());
    return grant && new Claim(this, call, grant, view);
  }

  #isBusy(): boolean {
    return this.#updating || this.#prompter.owesUpdate || this.seat.notes.size > 0;
  }

  readonly #decide = (record: QuotaRecord, member: Member, nowMs: number): boolean => {
    this.#behind = false;
    this.#prompter.told();
    this.#settlingServed = this.#settling.length;
    this.#served = serve(this.context, this.queue, record, member, nowMs);
    if (this.#spares) {
      const wanted = Spares.areWanted(
        this.#served.waiters[0]?.call,
        this.seat.view,
        this.context.clock.now(),
      );
      this.#spares.propose(record, member, wanted, nowMs);
    }
    return this.#served.changed;
  };

  readonly #deliver = (view: View): void => {
    const { context, queue, seat } = this;
    const waited: number[] = [];
    this.#spares?.keep(seat.holding);
    const { grants, waiters } = this.#served as Served;
    for (let i = 0; i < grants.length; i++) {
      const waiter = waiters[i] as Waiter;
      const claim = new Claim(this, waiter.call, grants[i] as Grant, view);
      addShare(seat.holding, claim.grant);
      claim.work = waiter.work;
      // It was aborted or refused while the store was being asked.
      if (waiter.state === 'gone') claim.cancel();
      else {
        if (context.settings.onEvent && waiter.state === 'held') {
          waited.push(Math.floor(view.localMs + claim.earlyMs - sinceOf(waiter)));
        }
        queue.remove(waiter);
        waiter.resolve(claim);
      }
    }
    for (const waitedMs of waited) context.emit({ type: 'grant', waitedMs });
  };

  #finish(): void {
    const { context, queue } = this;
    const view = this.seat.view as View;
    const { hold, held } = this.#served as Served;
    this.#served = this.#outage = undefined;
    const waiting = queue.size;
    // While a remote store was asked, another call may have come to the front, of which the hold says nothing.
    if (hold && held === queue.first) this.#review(hold, view);
    this.#updating = false;

    this.#prompter.lingerMs = lingerMs(context.store, view);
    this.#prompter.listen(this.seat, queue.size > 0 && hold !== undefined && needsHints(context, hold, view));
    this.#prompter.afterUpdate(nextLookMs(this, hold, view), queue.size > 0);
    if (this.#behind || this.#prompter.hinted || queue.size < waiting || queue.first !== held)
      this.#prompter.soon();
    if (this.#settlingServed > 0)
      for (const resolve of this.#settling.splice(0, this.#settlingServed)) resolve();
    this.#awaitsRelease = hold?.reason === 'concurrency';
    // Spares that are left over go back as soon as the calls stop coming.
    if (this.#spares?.any) this.poke();
    const idle = this.isIdle;
    this.#hookExit(!idle);
    if (idle) context.rested(this);
  }

  #review(hold: Hold, view: View): void {
    const { context, queue, seat } = this;
    const { presence } = context.store;
    this.#lifeCheck ??=
      presence &&
      new LifeCheck(presence, (deadIds) => {
        for (const id of deadIds) seat.tell((record, stampMs) => remove(record, id, stampMs));
        this.pump();
      });
    const review = new Review(context, queue, view);
    const refusing = queue.mostUrgent !== undefined && outlasts(hold, queue.mostUrgent, view);
    if (!this.#lifeCheck?.defers(hold, view, review.callsAhead, refusing))
      review.run(hold, this.role !== 'shared');
  }

  #fail(error: unknown): void {
    this.#updating = false;
    this.#served = this.#prompter.lingerMs = undefined;
    this.#outage ??= new Outage(this.context);
    this.#outage.fail(error);
    if (!(error instanceof StoreUnavailable && error.transient)) {
      this.queue.refuseEach(() => error);
      this.seat.notes.failAwaited(() => error);
    }
    this.context.turnstile.open();
    this.#prompter.listen(this.seat, false);
    this.#endure();
    for (const resolve of this.#settling.splice(0)) resolve();
  }

  /** While the store does not answer: refuses those who have waited enough, and looks again shortly. */
  #endure(): void {
    if (!this.#outage) return;
    const { queue, seat } = this;
    const atMs = this.#outage.endure(queue, seat);
    this.#prompter.at(atMs, queue.size > 0 || seat.notes.isAwaited);
  }

  /** While it holds, waits or has news, an exit must leave the record settled. */
  #hookExit(wanted: boolean): void {
    if (wanted) this.#stopExitHook ??= this.context.store.onExit?.(() => this.#exit());
    else {
      this.#stopExitHook?.();
      this.#stopExitHook = undefined;
    }
  }

  #exit(): void {
    for (let waiter = this.queue.first; waiter; waiter = this.queue.first) this.queue.remove(waiter);
    this.seat.leaving = true;
    // A listener may have called `process.exit` in the middle of an update.
    this.#updating = false;
    this.pump();
  }
}
