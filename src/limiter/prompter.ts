import { type Alarm, newAlarm } from './alarms.js';
import type { Context } from './context.js';
import { afterMicrotasks, inMicrotask } from './runtime.js';
import type { Seat } from './seat.js';

/** Prompts a gate's next update: in a microtask, once promises have run, at a time, or on a store's hint. */
export class Prompter {
  /** How long news may wait for the next update, as `lingerMs` in timing.ts last said. */
  lingerMs: number | undefined;
  /** A hint came during the update, and may have overtaken the reply on which that rests. */
  hinted = false;

  readonly #context: Context;
  readonly #alarm: Alarm;
  #owed: 'soon' | 'lazily' | undefined;
  #lazyPromptIsSet = false;
  #lingerUntilMs = Infinity;
  #stopHints: (() => void) | undefined;

  constructor(context: Context, update: () => void) {
    this.#context = context;
    this.#alarm = newAlarm(update);
  }

  get owesUpdate(): boolean {
    return this.#owed !== undefined;
  }

  get hasAlarm(): boolean {
    return this.#alarm.index >= 0;
  }

  soon(): void {
    if (this.#owed === 'soon') return;
    this.#owed = 'soon';
    inMicrotask(() => this.#owed === 'soon' && this.#alarm.ring());
  }

  /** Notes that an update is owed, which something else is sure to prompt. */
  later(): void {
    this.#owed ??= 'lazily';
  }

  /** For news that may linger. An update that is under way sets the alarm itself as it ends. */
  leisurely(updating: boolean): void {
    if (this.lingerMs === undefined) this.soon();
    else if (this.lingerMs > 0) {
      this.#lingerUntilMs = Math.min(this.#lingerUntilMs, this.#context.clock.now() + this.lingerMs);
      if (!updating) this.by(this.#lingerUntilMs, true);
    } else {
      this.later();
      if (!this.#lazyPromptIsSet) this.#promptLazily();
    }
  }

  /** At `atMs` at the latest. */
  by(atMs: number, keepAlive: boolean): void {
    const alarm = this.#alarm;
    if (this.hasAlarm)
      this.#context.alarms.set(alarm, Math.min(alarm.atMs, atMs), keepAlive || alarm.keepAlive);
    else this.#context.alarms.set(alarm, atMs, keepAlive);
  }

  /** At `atMs` and no other time; `Infinity` for never. */
  at(atMs: number, keepAlive = false): void {
    this.#context.alarms.set(this.#alarm, atMs, keepAlive);
  }

  /** Like `at`, but no later than news that came during the update may linger. */
  afterUpdate(atMs: number, keepAlive: boolean): void {
    this.at(Math.min(atMs, this.#lingerUntilMs), keepAlive || this.#lingerUntilMs < Infinity);
  }

  /** An update has been asked for. */
  prompted(): void {
    this.#owed = undefined;
  }

  /** An update has taken in all the news so far. */
  told(): void {
    this.#lingerUntilMs = Infinity;
  }

  listen(seat: Seat, wanted: boolean): void {
    if (wanted) {
      this.#stopHints ??= seat.cell.watch(() => {
        this.hinted = true;
        this.soon();
      });
    } else {
      this.#stopHints?.();
      this.#stopHints = undefined;
    }
  }

  #promptLazily(): void {
    this.#lazyPromptIsSet = true;
    afterMicrotasks(() => {
      this.#lazyPromptIsSet = false;
      if (this.#owed === 'lazily') this.#alarm.ring();
    });
  }
}
