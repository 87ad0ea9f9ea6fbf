import { isStillGood } from '../core/admission.js';
import type { Clock } from '../core/clock.js';
import type { Limit } from '../core/limits.js';
import type { Identity } from '../core/record.js';
import { memoryStore } from '../stores/memory.js';
import { borrowStore } from '../stores/open.js';
import type { Store } from '../stores/store.js';
import { Alarms, newAlarm } from './alarms.js';
import type { Claim } from './claim.js';
import type { Call, Context } from './context.js';
import { Gate } from './gate.js';
import type { Settings } from './options.js';
import { closedError } from './review.js';
import { afterMicrotasks, ownIdentity, parentIds, warn } from './runtime.js';
import { lastLookMs } from './timing.js';
import type { LimiterEvent } from './types.js';

/** The least time between two sweeps for keys that owe nothing. */
const SWEEP_MS = 1000;

/** The gates of one limiter, and a call's way through them: its pool's, its key's, then the shared one. */
export class Quota implements Context {
  readonly settings: Settings;
  readonly store: Store;
  readonly clock: Clock;
  readonly alarms: Alarms;
  readonly identity: Identity = ownIdentity();
  readonly parents: string[] | undefined;
  readonly closing: AbortSignal;
  readonly shared: Gate;
  held = 0;
  closed = false;

  readonly #gates = new Map<string, Gate>();
  readonly #sweepAlarm = newAlarm(() => void this.#sweep());
  readonly #closer = new AbortController();
  /** A server has named a pool, so calls ask their pool's gate first. */
  #pooled = false;
  #giveStoreBack: (() => Promise<void>) | undefined;

  constructor(settings: Settings) {
    const { store, name, clock } = settings;
    this.settings = settings;
    this.clock = clock;
    this.alarms = new Alarms(clock);
    this.closing = this.#closer.signal;
    if (typeof store === 'object') this.store = store;
    else if (name === undefined) this.store = memoryStore();
    else ({ store: this.store, giveBack: this.#giveStoreBack } = borrowStore(store));
    this.parents = this.store.inMemory ? undefined : parentIds();
    this.shared = new Gate(this, 'shared', undefined, settings.limits);
  }

  get gates(): Gate[] {
    return [this.shared, ...this.#gates.values()];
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
    return this.#gate('pool', JSON.stringify([pool, key]), []);
  }

  /** Resolves once this limiter has stored what it has to tell of a key, or of the shared quota. */
  async settled(key: string | undefined): Promise<void> {
    await (key === undefined ? this.shared : this.#gates.get(keyRecord(key)))?.settled();
  }

  /** Whether the shared gate is the only one in a call's way. */
  isDirect(call: Call): boolean {
    return call.key === undefined && call.pool === undefined && !this.settings.perKey;
  }

  check({ signal }: Call): void {
    if (signal?.aborted) throw signal.reason;
    if (this.closed) throw closedError(this);
  }

  /** Waits for a permit that may be used at once. `first` is one that the shared gate has just granted. */
  async acquire(call: Call, first?: Claim): Promise<Claim> {
    const deadlineMs = call.maxWaitMs === Infinity ? Infinity : this.clock.now() + call.maxWaitMs;
    const left = (again: boolean): Call =>
      again || deadlineMs < Infinity
        ? { ...call, again, maxWaitMs: Math.max(0, deadlineMs - this.clock.now()) }
        : call;
    for (let again = false; ; again = true) {
      const claims: Claim[] = [];
      const parked: Gate[] = [];
      try {
        for (const open of this.#route(call)) {
          const before = claims.at(-1);
          if (before) {
            // It stays unsent meanwhile, so that calls cannot bunch up behind the next gate.
            before.gate.parked++;
            parked.push(before.gate);
          }
          const claim = (!again && first) || (await this.#pass(open(), left(again)));
          claim.earlier = before;
          claims.push(claim);
          if (claim.earlyMs > 0) await this.#waitUntilUsable(claim);
        }
        const last = claims.at(-1) as Claim;
        const good = claims.length === 1 || (await allStillGood(claims.slice(0, -1), left(again)));
        if (call.signal?.aborted) throw call.signal.reason;
        if (good && last.isUsable && !this.#skippedPool(call, claims)) return last;
        last.cancel();
      } catch (error) {
        claims.at(-1)?.cancel();
        throw error;
      } finally {
        for (const gate of parked) gate.unpark();
      }
    }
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

  /** Gates are looked up as they are reached, because idle ones are dropped. */
  #route({ key, pool }: Call): (() => Gate)[] {
    // Calls that give no key share one, so that leaving it out lifts no limit.
    const ownKey = key ?? (this.settings.perKey?.length ? '' : undefined);
    const route = [() => this.shared];
    if (ownKey !== undefined) route.unshift(() => this.gateOf(ownKey));
    if (pool !== undefined && this.#pooled) route.unshift(() => this.poolGate(key, pool));
    return route;
  }

  #skippedPool({ pool }: Call, claims: readonly Claim[]): boolean {
    if (pool === undefined || claims[0]?.gate.role === 'pool') return false;
    const pooled = claims.some(({ gate }) => gate.seat.view?.record.pooled);
    this.#pooled ||= pooled;
    return pooled;
  }

  /** Holds a permit that was booked ahead. A last look finds a pause that another process stored meanwhile. */
  async #waitUntilUsable({ gate, call, usableLocalMs }: Claim): Promise<void> {
    const lookAtMs = usableLocalMs - lastLookMs(this.store);
    if (lookAtMs > this.clock.now()) {
      await this.alarms.sleepUntil(lookAtMs, call.signal);
      void gate.seat.lookForPause();
    }
    await this.alarms.sleepUntil(usableLocalMs, call.signal);
  }

  #pass(gate: Gate, call: Call): Claim | Promise<Claim> {
    this.check(call);
    return gate.takeNow(call) ?? gate.enqueue(call);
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

/** A pause may have been heard, or the permit may have lapsed, while the call waited at a later gate. */
async function allStillGood(claims: readonly Claim[], call: Call): Promise<boolean> {
  const looks = claims.map(({ gate, grant }) =>
    gate.ask((record, _, nowMs) => isStillGood(record, grant, nowMs), call, true),
  );
  return (await Promise.all(looks)).every(Boolean) && claims.every(({ isCurrent }) => isCurrent);
}
