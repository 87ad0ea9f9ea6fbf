import type { Clock } from '../core/clock.js';
import type { Limit } from '../core/limits.js';
import type { Identity } from '../core/record.js';
import { memoryStore } from '../stores/memory.js';
import { borrowStore } from '../stores/open.js';
import type { Store } from '../stores/store.js';
import { Alarms, newAlarm } from './alarms.js';

import type { Call, Context } from './context.js';
import { Gate } from './gate.js';
import type { Settings } from './options.js';
import { closedError } from './review.js';
import { afterMicrotasks, ownIdentity, parentIds, warn } from './runtime.js';

import { Turnstile } from './turnstile.js';
import type { LimiterEvent } from './types.js';

/** The least time between two sweeps for keys that owe nothing. */
const SWEEP_MS = 1000;
/** How often the shared record is told how many calls wait for their keys, which `status` cannot list. */
const REPORT_MS = 1000;

/** The gates of one limiter: made when a call needs them, and dropped when they owe nothing. */
export class Quota implements Context {
  readonly settings: Settings;
  readonly store: Store;
  readonly clock: Clock;
  readonly liveNow: (() => number) | undefined;
  readonly alarms: Alarms;
  readonly turnstile: Turnstile;
  readonly identity: Identity = ownIdentity();
  readonly parents: string[] | undefined;
  readonly closing: AbortSignal;
  readonly shared: Gate;
  held = 0;
  closed = false;
  /** A server has named a pool, so calls ask their pool's gate first. */
  pooled = false;

  readonly #gates = new Map<string, Gate>();
  readonly #sweepAlarm = newAlarm(() => void this.#sweep());
  readonly #closer = new AbortController();
  readonly #reportAlarm = newAlarm(() => this.#reportHeldByKeys());
  #giveStoreBack: (() => Promise<void>) | undefined;

  constructor(settings: Settings) {
    const { store, name, clock } = settings;
    this.settings = settings;
    this.clock = clock;
    this.alarms = new Alarms(clock);
    this.turnstile = new Turnstile(this);
    this.closing = this.#closer.signal;
    if (typeof store === 'object') this.store = store;
    else if (name === undefined) this.store = memoryStore();
    else ({ store: this.store, giveBack: this.#giveStoreBack } = borrowStore(store));
    this.liveNow = this.store.adoptClock?.(() => clock.now());
    this.parents = this.store.inMemory ? undefined : parentIds();
    this.shared = new Gate(this, 'shared', undefined, settings.limits);
  }

  get gates(): Gate[] {
    return [this.shared, ...this.#gates.values()];
  }

  get heldByKeys(): number {
    return this.held - this.shared.queue.held + this.turnstile.waiting;
  }

  allLimits(): readonly Limit[] {
    const { limits, perKey } = this.settings;
    return perKey ? [...limits, ...perKey] : limits;
  }

  emit(event: LimiterEvent): void {
    const { onEvent } = this.settings;
    if (!onEvent) {
      if (event.type === 'warning') warn(event.message, event.code);
      return;
    }
    // A listener's fault is its own: it must not change when calls go.
    try {
      (onEvent(event) as Promise<unknown> | undefined)?.catch?.(() => {});
    } catch {}
  }

  /** The gate of a key, or the shared one. */
  gateOf(key: string | undefined): Gate {
    return key === undefined ? this.shared : this.#gate('key', keyRecord(key), this.settings.perKey ?? []);
  }

  poolGate(key: string | undefined, pool: string): Gate {
    return this.#gate('pool', poolRecord(key, pool), []);
  }

  /** Resolves once this limiter has stored what it has to tell of a key, or of the shared quota. */
  async settled(key: string | undefined): Promise<void> {
    await (key === undefined ? this.shared : this.#gates.get(keyRecord(key)))?.settled();
  }

  check({ signal }: Call): void {
    if (signal?.aborted) throw signal.reason;
    if (this.closed) throw closedError(this);
  }

  keyHolds(): void {
    if (this.store.inMemory || this.#reportAlarm.index >= 0) return;
    this.alarms.set(this.#reportAlarm, this.clock.now() + REPORT_MS / 4);
  }

  rested(gate: Gate): void {
    if (this.closed) void this.#letGo(gate);
    else if (gate.key !== undefined) {
      // Elsewhere the gate is kept while its copy could put a lost record back.
      if (this.store.inMemory || this.#gates.get(gate.key) !== gate) this.#drop(gate);
      this.#sweepAt(gate.seat.usefulUntilMs);
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    this.#closer.abort();
    this.alarms.set(this.#sweepAlarm, Infinity);
    this.alarms.set(this.#reportAlarm, Infinity);
    for (const gate of this.gates) gate.queue.refuseEach(() => closedError(this));
    // Permits that were just handed out are marked first.
    await new Promise<void>(afterMicrotasks);
    await Promise.all(
      this.gates.map(async (gate) => {
        if (gate.seat.view?.member.place) gate.pump();
        await gate.settled();
        await this.#letGo(gate);
      }),
    );
  }

  #gate(role: 'key' | 'pool', key: string, limits: readonly Limit[]): Gate {
    let gate = this.#gates.get(key);
    if (!gate) {
      gate = new Gate(this, role, key, limits);
      this.#gates.set(key, gate);
    }
    return gate;
  }

  #drop(gate: Gate): void {
    if (gate.key !== undefined && this.#gates.get(gate.key) === gate) this.#gates.delete(gate.key);

    gate.close();
  }

  /** After `close`. The store stays open until the last call in flight is over, or its slot would seem dead. */
  async #letGo(gate: Gate): Promise<void> {
    if (!gate.isIdle && !gate.isCutOff) return;
    const { view } = gate.seat;
    if (gate.role === 'shared' && gate.isIdle && view?.record.members.includes(view.member)) {
      gate.seat.leaving = true;
      await gate.settled();
    }
    this.#drop(gate);
    if (this.#gates.size > 0 || !(this.shared.isIdle || this.shared.isCutOff)) return;
    const giveBack = this.#giveStoreBack;
    this.#giveStoreBack = undefined;
    await giveBack?.();
  }

  #reportHeldByKeys(): void {
    const { shared, heldByKeys } = this;
    shared.seat.tell((record) => {
      for (const member of record.members)
        if (member.id === shared.seat.id) member.heldByKeys = heldByKeys || undefined;
    });
    shared.poke();
    if (heldByKeys > 0) this.alarms.set(this.#reportAlarm, this.clock.now() + REPORT_MS);
  }

  #sweepAt(atMs: number): void {
    const alarm = this.#sweepAlarm;
    const dueMs = Math.max(atMs, this.clock.now() + SWEEP_MS);
    if (!this.closed && (alarm.index < 0 || dueMs < alarm.atMs)) this.alarms.set(alarm, dueMs);
  }

  async #sweep(): Promise<void> {
    const nowMs = this.clock.now();
    let nextMs = Infinity;
    for (const gate of this.#gates.values()) {
      if (!gate.isIdle) continue;
      if (gate.seat.usefulUntilMs <= nowMs) this.#drop(gate);
      else nextMs = Math.min(nextMs, gate.seat.usefulUntilMs);
    }
    const againInMs = await this.store.sweep?.(this.settings.name ?? '');
    this.#sweepAt(Math.min(nextMs, this.clock.now() + (againInMs ?? Infinity)));
  }
}

/** Tells a key's record from a pool's, whatever the key. */
export function keyRecord(key: string): string {
  return `k${key}`;
}

export function poolRecord(key: string | undefined, pool: string): string {
  return JSON.stringify([pool, key]);
}
