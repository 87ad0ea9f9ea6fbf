import type { Answer } from '../core/answer.js';

import { type Amounts, addAmounts, isNothing, parseCost, usableAmounts } from '../core/cost.js';
import { count, uncount } from '../core/ledger.js';
import { LEASE_MS, RENEW_MS, type Share } from '../core/members.js';
import { endProbe } from '../core/pause.js';
import { hear, hearNothing } from './answers.js';
import { Arrival, countSuccess } from './arrival.js';
import type { Call } from './context.js';
import type { Gate } from './gate.js';
import { unmark } from './handed.js';
import type { JobPermit } from './job.js';
import type { View } from './seat.js';
import type { Cost } from './types.js';

/** What a gate decided for one call. */
export interface Grant extends Share {
  incident: number;
  /** In the store's time. */
  atMs: number;
  probe: boolean;
}

type Phase = 'unsent' | 'left' | 'sent' | 'arrived' | 'cancelled';

/**
 * A permit from one gate. A call that passed several holds the last one's, and each step is passed on
 * to the `earlier` ones.
 */
export class Claim implements JobPermit {
  earlier: Claim | undefined;
  /** The function of a `run` that was queued. */
  work: unknown;
  /** Its place among the claims that are about to be marked as having left. */
  handedIndex = -1;

  // Private, so that logging a permit shows no key.
  readonly #gate: Gate;
  readonly #call: Call;
  readonly #grant: Grant;
  /** The update that granted it. */
  readonly #view: View;
  readonly #generation: number;
  #phase: Phase = 'unsent';
  #cost: Readonly<Amounts>;
  #arrival: Arrival | undefined;
  #slot: boolean;
  #answered = false;
  #settled = false;

  constructor(gate: Gate, call: Call, grant: Grant, view: View) {
    this.#gate = gate;
    this.#view = view;
    this.#call = call;
    this.#grant = grant;
    this.#generation = gate.seat.generation;
    this.#cost = grant.cost;
    this.#slot = grant.slot;
  }

  get gate(): Gate {
    return this.#gate;
  }

  get call(): Call {
    return this.#call;
  }

  get grant(): Grant {
    return this.#grant;
  }

  /** How long before its time it was granted. */
  get earlyMs(): number {
    return this.#gate.context.store.inMemory ? 0 : this.#grant.atMs - this.#view.nowMs;
  }

  get usableLocalMs(): number {
    return this.#view.localMs + this.earlyMs;
  }

  get reserved(): Readonly<Amounts> {
    return this.#grant.cost;
  }

  get holdsSlot(): boolean {
    return (this.#slot && this.#gate.countsSlots) || (this.earlier?.holdsSlot ?? false);
  }

  /** This claim and the earlier ones, the latest first. */
  get chain(): Claim[] {
    return [this, ...(this.earlier?.chain ?? [])];
  }

  /** Whether nothing has been heard since the grants that would have refused them. */
  get isCurrent(): boolean {
    return this.#generation === this.#gate.seat.generation && (this.earlier?.isCurrent ?? true);
  }

  /** Whether it may be used at once. After a long freeze, others have counted it as sent and moved on. */
  get isUsable(): boolean {
    const { store, clock } = this.#gate.context;
    if (!this.isCurrent || this.#call.signal?.aborted) return false;
    if (store.inMemory) return true;
    const nowMs = clock.now();
    return nowMs >= this.usableLocalMs && nowMs - this.#view.localMs < LEASE_MS - RENEW_MS;
  }

  sent(): void {
    if (this.#phase === 'unsent' || this.#phase === 'left')
      this.#leave('sent', this.#gate.context.settings.margins.sent);
    this.earlier?.sent();
    this.#gate.flush();
  }

  started(what: 'call' | 'command'): void {
    this.left(what);
  }

  /** Starts the margin of the last step that can be seen, unless its holder has said more. */
  left(step: 'sent' | 'call' | 'command'): void {
    if (this.#phase === 'unsent') this.#leave('left', this.#gate.context.settings.margins[step]);
    this.earlier?.left(step);
    this.#gate.inform();
  }

  arrived(): void {
    this.#arrive(false);
    this.earlier?.arrived();
    this.#gate.poke();
  }

  release(): void {
    this.finish(false);
  }

  /** `release`, for a `run` that knows how its function ended. */
  finish(succeeded: boolean): void {
    this.#arrive(succeeded);
    this.#end();
    this.earlier?.finish(succeeded);
    this.#gate.flush();
  }

  abandon(): void {
    if (this.#phase === 'unsent') this.#count('left', this.#gate.context.settings.margins.lost);
    this.#end();
    this.earlier?.abandon();
    this.#gate.flush();
  }

  cancel(): void {
    const phase = this.#phase;
    if (phase !== 'arrived' && phase !== 'cancelled') {
      const { seat } = this.#gate;
      const cost = this.#cost;
      const arrival = this.#arrival;
      const { probe, incident } = this.#grant;
      if (phase === 'unsent') this.#dropUnsent();
      this.#phase = 'cancelled';
      this.takeAnswer();
      seat.tell((record, _stampMs, nowMs) => {
        if (arrival?.countedAtMs !== undefined) uncount(record, cost, arrival.countedAtMs, nowMs);
        if (probe) endProbe(record, incident, false);
      });
    }
    this.#end();
    this.earlier?.cancel();
    this.#gate.flush();
  }

  settle(cost: Cost): void {
    this.settleEstimate(parseCost(cost, this.#gate.context.allLimits()));
  }

  settleEstimate(usage: Readonly<Amounts>): void {
    if (!this.#settled && this.#phase !== 'cancelled') this.#settle(usableAmounts(usage));
    this.earlier?.settleEstimate(usage);
    this.#gate.flush();
  }

  heard(answer: Answer): void {
    hear(this, answer);
  }

  /** Notes that the answer has come. Returns false if one had come before. */
  takeAnswer(): boolean {
    if (this.#answered) return false;
    this.#answered = true;
    if (this.#grant.reports) addAmounts(this.#gate.seat.holding.unanswered, this.#grant.cost, -1);
    return true;
  }

  [Symbol.dispose](): void {
    this.release();
  }

  #dropUnsent(): void {
    unmark(this);
    addAmounts(this.#gate.seat.holding.unsent, this.#cost, -1);
  }

  #leave(phase: 'left' | 'sent', marginMs: number): void {
    // With an endless margin, only the call's end starts its ageing.
    if (marginMs < Infinity) this.#count(phase, marginMs);
  }

  #arrive(succeeded: boolean): void {
    if (this.#phase !== 'arrived' && this.#phase !== 'cancelled')
      this.#count('arrived', undefined, succeeded);
    else if (succeeded) this.#gate.seat.tell((record, _stampMs, nowMs) => countSuccess(record, this, nowMs));
  }

  #count(phase: Phase, marginMs: number | undefined, succeeded = false): void {
    if (this.#phase === 'unsent') this.#dropUnsent();
    this.#phase = phase;
    this.#arrival = new Arrival(this.#cost, marginMs, this.#arrival, succeeded ? this : undefined);
    this.#gate.seat.note(this.#arrival, !this.#gate.hasSpares);
  }

  #end(): void {
    if (this.takeAnswer() && (this.#grant.probe || this.#grant.reports)) hearNothing(this);
    if (!this.#slot) return;
    this.#slot = false;
    this.#gate.seat.holding.slots--;
  }

  #settle(usage: Readonly<Amounts>): void {
    this.#settled = true;
    const { seat } = this.#gate;
    const reserved = this.#cost;
    this.#cost = { ...reserved, ...usage };
    if (this.#phase === 'unsent') {
      addAmounts(seat.holding.unsent, reserved, -1);
      addAmounts(seat.holding.unsent, this.#cost, 1);
      return;
    }
    const refund: Amounts = {};
    const extra: Amounts = {};
    for (const [unit, used] of Object.entries(usage)) {
      const held = reserved[unit] ?? 0;
      refund[unit] = Math.max(0, held - used);
      extra[unit] = Math.max(0, used - held);
    }
    if (isNothing(refund) && isNothing(extra)) return;
    const arrival = this.#arrival;
    seat.tell((record, stampMs, nowMs) => {
      const atMs = arrival?.countedAtMs;
      if (atMs !== undefined) uncount(record, refund, atMs, nowMs);
      // The server may have charged it as late as now.
      count(record, extra, Math.max(stampMs, atMs ?? stampMs));
    });
  }
}
