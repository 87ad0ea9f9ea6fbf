import { type Amounts, addAmounts } from '../core/cost.js';
import { onAbort } from './abort.js';
import type { Claim } from './claim.js';
import type { Call, Context } from './context.js';
import { Heap, type HeapNode } from './heap.js';

/** The calls of one priority, in order. */
interface Lane {
  priority: number;
  head: Waiter | undefined;
  tail: Waiter | undefined;
  size: number;
  /** How many of them are held, and what those cost together. */
  held: number;
  heldCost: Amounts;
}

/** What most waiters can do without. `atMs` is the deadline. */
interface Extras extends HeapNode {
  waiter: Waiter;
  sinceMs: number;
  stopWatching: (() => void) | undefined;
}

/** A queued call. A million may wait, so it is kept small: it is even refused through `resolve`. */
export interface Waiter {
  readonly call: Call;
  readonly work: unknown;
  readonly resolve: (claim: Claim | Promise<never>) => void;
  previous: Waiter | undefined;
  next: Waiter | undefined;
  /** `held`: the store has been asked, and it has to wait. */
  state: 'new' | 'held' | 'gone';
  extras?: Extras;
}

/** Estimates look at this many priorities, so that a priority per call does not make them quadratic. */
const LANES_ESTIMATED = 64;

/** One gate's waiting calls: higher priority first, then in order of arrival. */
export class Queue {
  size = 0;
  held = 0;
  /** How many would rather fail than sit out a long wait of the server's. */
  impatient = 0;
  /** Lowest priority first, because lanes are emptied from the top. */
  readonly #lanes: Lane[] = [];
  readonly #deadlines = new Heap<Extras>();
  #newcomerLanes: Lane[] = [];
  readonly #context: Context;
  readonly #onAbort: () => void;

  constructor(context: Context, onAborted: () => void) {
    this.#context = context;
    this.#onAbort = onAborted;
  }

  get first(): Waiter | undefined {
    return this.#lanes.at(-1)?.head;
  }

  /** The waiter whose `maxWait` ends first. */
  get mostUrgent(): Waiter | undefined {
    return this.#deadlines.first?.waiter;
  }

  after({ next, call }: Waiter): Waiter | undefined {
    return next ?? this.#lanes[this.#laneIndex(call.priority) - 1]?.head;
  }

  sizeAtPriorityOf(waiter: Waiter | undefined): number {
    return waiter ? this.#laneOf(waiter).size : 0;
  }

  /** With `dated`, the time of its coming is kept even if no deadline or event needs it. */
  add(call: Call, work: unknown, resolve: Waiter['resolve'], dated: boolean): Waiter {
    const lane = this.#laneFor(call.priority);
    const previous = call.again ? undefined : lane.tail;
    const next = call.again ? lane.head : undefined;
    const waiter: Waiter = { call, work, resolve, previous, next, state: 'new' };
    if (previous?.state !== 'new') this.#newcomerLanes.push(lane);
    this.#link(lane, previous, waiter);
    this.#link(lane, waiter, next);
    lane.size++;
    this.size++;
    if (call.maxPauseMs < Infinity) this.impatient++;
    if (call.again) this.hold(waiter);
    if (dated || call.signal || call.maxWaitMs < Infinity || this.#context.settings.onEvent)
      this.#addExtras(waiter);
    return waiter;
  }

  remove(waiter: Waiter): void {
    const { state, previous, next, extras, call } = waiter;
    if (state === 'gone') return;
    const lane = this.#laneOf(waiter);
    if (state === 'held') this.#countHeld(lane, waiter, -1);
    this.#link(lane, previous, next);
    waiter.state = 'gone';
    waiter.previous = waiter.next = undefined;
    if (--lane.size === 0) this.#lanes.splice(this.#laneIndex(lane.priority), 1);
    if (--this.size === 0) this.#newcomerLanes = [];
    if (call.maxPauseMs < Infinity) this.impatient--;
    if (extras) {
      extras.stopWatching?.();
      this.#deadlines.remove(extras);
    }
  }

  refuse(waiter: Waiter, error: unknown): void {
    if (waiter.state === 'gone') return;
    this.remove(waiter);
    waiter.resolve(Promise.reject(error));
  }

  /** Refuses each waiter for which `errorFor` gives an error. */
  refuseEach(errorFor: (waiter: Waiter) => unknown): void {
    for (let waiter = this.first, next: Waiter | undefined; waiter; waiter = next) {
      next = this.after(waiter);
      const error = errorFor(waiter);
      if (error) this.refuse(waiter, error);
    }
  }

  /** The waiters that are not held yet, in order. Each must then be held or refused. */
  takeNewcomers(): Waiter[] {
    const newcomers: Waiter[] = [];
    const lanes = this.#newcomerLanes;
    for (const lane of lanes.length > 1
      ? [...new Set(lanes)].sort((a, b) => b.priority - a.priority)
      : lanes) {
      let waiter = lane.tail;
      while (waiter?.previous?.state === 'new') waiter = waiter.previous;
      for (; waiter?.state === 'new'; waiter = waiter.next) newcomers.push(waiter);
    }
    this.#newcomerLanes = [];
    return newcomers;
  }

  hold(waiter: Waiter): void {
    waiter.state = 'held';
    this.#countHeld(this.#laneOf(waiter), waiter, 1);
  }

  /** Adds the cost of the held calls that go before a newcomer to `total`, and returns how many they are. */
  addHeldBefore({ call }: Waiter, total: Amounts): number {
    let calls = 0;
    for (const lane of this.#lanes.slice(
      Math.max(this.#laneIndex(call.priority), this.#lanes.length - LANES_ESTIMATED),
    )) {
      addAmounts(total, lane.heldCost, 1);
      calls += lane.held;
    }
    return calls;
  }

  #addExtras(waiter: Waiter): void {
    const { signal, maxWaitMs } = waiter.call;
    const sinceMs = this.#context.clock.now();
    const stopWatching =
      signal &&
      onAbort(signal, () => {
        this.refuse(waiter, signal.reason);
        this.#onAbort();
      });
    waiter.extras = { waiter, sinceMs, stopWatching, atMs: sinceMs + maxWaitMs, index: -1, order: 0 };
    if (maxWaitMs < Infinity) this.#deadlines.add(waiter.extras);
  }

  #laneOf({ call }: Waiter): Lane {
    return this.#lanes[this.#laneIndex(call.priority)] as Lane;
  }

  #countHeld(lane: Lane, waiter: Waiter, step: 1 | -1): void {
    lane.held += step;
    this.held += step;
    this.#context.held += step;
    addAmounts(lane.heldCost, waiter.call.cost, step);
  }

  #link(lane: Lane, before: Waiter | undefined, after: Waiter | undefined): void {
    if (before) before.next = after;
    else lane.head = after;
    if (after) after.previous = before;
    else lane.tail = before;
  }

  #laneFor(priority: number): Lane {
    const index = this.#laneIndex(priority);
    let lane = this.#lanes[index];
    if (lane?.priority !== priority) {
      lane = { priority, head: undefined, tail: undefined, size: 0, held: 0, heldCost: {} };
      this.#lanes.splice(index, 0, lane);
    }
    return lane;
  }

  /** Where the lane of `priority` is, or would go. */
  #laneIndex(priority: number): number {
    let low = 0;
    for (let high = this.#lanes.length; low < high; ) {
      const middle = (low + high) >> 1;
      if ((this.#lanes[middle] as Lane).priority < priority) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}

export function deadlineOf({ extras }: Waiter): number {
  return extras?.atMs ?? Infinity;
}

export function sinceOf({ extras }: Waiter): number {
  return extras?.sinceMs ?? -Infinity;
}
