import type { Deferral } from '../../core/schedule.js';
import type { Cell } from '../../stores/store.js';
import { afterTurn, afterYield, inMicrotask } from '../support/event-loop.js';
import { isSet, newTimer, type Timer } from '../support/timers.js';
import type { Context } from './context.js';

/**
 * How soon a scope must sync. Where `deferralOf` allows, a sync is put off so that several can share a write.
 *
 * | Urgency      | For                         | Otherwise      | With a deferral                                |
 * | ------------ | --------------------------- | -------------- | ---------------------------------------------- |
 * | `urgent`     | A refusal, a `request`      | At once        | At once                                        |
 * | `prompt`     | A new call, a budget        | In a microtask | In a microtask                                 |
 * | `routine`    | A call was sent, or is over | At once        | Within 1 ms; if busy, after this turn          |
 * | `minor`      | A call arrived, or started  | In a microtask | Within 1 ms                                    |
 * | `background` | A long margin began         | In a microtask | Within `BACKGROUND_MS`                         |
 *
 * A sync that is set for after this turn of the event loop also serves all that is not `urgent`.
 * On a slow remote store, the last three wait for as long as the deferral says.
 */
export type Urgency = 'urgent' | 'prompt' | 'routine' | 'minor' | 'background';

export const BACKGROUND_MS = 500;
/** With this many calls in flight, several tend to end in one turn of the event loop. */
const BUSY_CALLS = 4;

/** Decides when a scope's next sync starts: on request, at a time, or on a hint from the store. */
export class SyncScheduler {
  readonly #context: Context;
  readonly #sync: () => void;
  readonly #timer: Timer;
  /** Left set across syncs, because setting a timer for every call would cost more than the sync. */
  #backgroundTimer: Timer | undefined;
  /** The earliest request that no sync has served yet. */
  #owed: 'microtask' | 'after-yield' | 'after-turn' | 'timer' | undefined;
  #afterYieldIsSet = false;
  /** As the last sync left it. */
  #deferral: Deferral | undefined;
  #deferredEvents = 0;
  #deferredUntilMs = Infinity;
  #hints: { stop(): void; cameDuringSync: boolean } | undefined;

  constructor(context: Context, sync: (isByTimer?: boolean) => void) {
    this.#context = context;
    this.#sync = sync;
    this.#timer = newTimer(() => sync(true));
  }

  get owesSync(): boolean {
    return this.#owed !== undefined;
  }

  request(urgency: Urgency, callsInFlight: number): void {
    if (urgency === 'routine') this.#deferredEvents++;
    const deferral = this.#deferral;
    const deferralMs = deferral && this.#deferredEvents <= deferral.events ? deferral.ms : undefined;
    if (urgency === 'urgent' || (urgency === 'routine' && deferralMs === undefined)) this.#sync();
    else if (deferralMs === undefined) this.#inMicrotask();
    else if (this.#owed === 'after-turn') return;
    else if (urgency === 'prompt') this.#inMicrotask();
    else if (deferralMs > 0) this.#defer(deferralMs);
    else if (urgency === 'background') this.#inBackground();
    else if (urgency === 'routine' && callsInFlight >= BUSY_CALLS) this.#afterTurn();
    else this.#afterYield();
  }

  /** Syncs at `atMs` and at no other time. `Infinity` is never. */
  wakeAt(atMs: number, keepAlive = false): void {
    this.#context.timers.set(this.#timer, atMs, keepAlive);
  }

  /** Syncs at `atMs` at the latest. */
  wakeBy(atMs: number, keepAlive: boolean): void {
    const timer = this.#timer;
    if (isSet(timer)) this.wakeAt(Math.min(timer.atMs, atMs), keepAlive || timer.keepAlive);
    else this.wakeAt(atMs, keepAlive);
  }

  /** Syncs whenever `cell` hints that another has written. `undefined` stops that. */
  watch(cell: Cell<unknown> | undefined, memberId?: string): void {
    if (!cell) {
      this.#hints?.stop();
      this.#hints = undefined;
    } else this.#hints ??= { stop: cell.watch(() => this.#onHint(), memberId), cameDuringSync: false };
  }

  /** A sync has started, or will follow the one that is under way. */
  onServed(): void {
    this.#owed = undefined;
  }

  onStart(): void {
    if (this.#hints) this.#hints.cameDuringSync = false;
  }

  /** The sync has taken in all events so far. */
  onAttempt(): void {
    this.#deferredUntilMs = Infinity;
    this.#deferredEvents = 0;
  }

  onSuccess(deferral: Deferral | undefined, nextMs: number, keepAlive: boolean): void {
    this.#deferral = deferral;
    this.wakeAt(Math.min(nextMs, this.#deferredUntilMs), keepAlive || this.#deferredUntilMs < Infinity);
    // The hint may have overtaken the reply on which this sync rested.
    if (this.#hints?.cameDuringSync) this.#inMicrotask();
  }

  onFailure(): void {
    this.#deferral = undefined;
    this.watch(undefined);
  }

  onIdle(): void {
    if (this.#backgroundTimer) this.#context.timers.set(this.#backgroundTimer, Infinity);
  }

  #onHint(): void {
    if (this.#hints) this.#hints.cameDuringSync = true;
    this.#inMicrotask();
  }

  #inMicrotask(): void {
    if (this.#owed === 'microtask') return;
    this.#owed = 'microtask';
    inMicrotask(() => this.#owed === 'microtask' && this.#sync());
  }

  #afterYield(): void {
    if (this.#owed !== 'microtask') this.#owed = 'after-yield';
    if (this.#afterYieldIsSet) return;
    this.#afterYieldIsSet = true;
    afterYield(this.#context.clock, () => {
      this.#afterYieldIsSet = false;
      if (this.#owed === 'after-yield') this.#sync();
    });
  }

  #afterTurn(): void {
    if (this.#owed === 'microtask') return;
    if (afterTurn(this.#context.clock, () => this.#owed === 'after-turn' && this.#sync()))
      this.#owed = 'after-turn';
    else this.#afterYield();
  }

  #defer(deferralMs: number): void {
    this.#deferredUntilMs = Math.min(this.#deferredUntilMs, this.#context.clock.now() + deferralMs);
    this.wakeBy(this.#deferredUntilMs, true);
  }

  #inBackground(): void {
    const { timers, clock } = this.#context;
    this.#owed ??= 'timer';
    this.#backgroundTimer ??= newTimer(() => this.#owed === 'timer' && this.#sync());
    if (!isSet(this.#backgroundTimer)) timers.set(this.#backgroundTimer, clock.now() + BACKGROUND_MS);
  }
}
