import type { Clock } from '../core/clock.js';
import type { Amounts } from '../core/cost.js';
import type { Limit } from '../core/limits.js';
import type { Identity } from '../core/record.js';
import type { Store } from '../stores/store.js';
import type { Alarms } from './alarms.js';
import type { Gate } from './gate.js';
import type { Settings } from './options.js';
import type { Turnstile } from './turnstile.js';
import type { LimiterEvent } from './types.js';

/** What all the parts of one limiter share. */
export interface Context {
  readonly settings: Settings;
  readonly store: Store;
  readonly clock: Clock;
  /** In memory, the store's clock. */
  readonly liveNow: (() => number) | undefined;
  readonly alarms: Alarms;
  readonly turnstile: Turnstile;
  readonly identity: Identity;
  readonly parents: string[] | undefined;
  /** Aborts at `close`. */
  readonly closing: AbortSignal;
  /** How many calls have been told to wait. */
  held: number;
  /** `limits` and `perKey` together. */
  allLimits(): readonly Limit[];
  emit(event: LimiterEvent): void;
  poolGate(key: string | undefined, pool: string): Gate;
  /** A call has been told to wait for its key or its pool. */
  keyHolds(): void;
  /** A gate has nothing left to do. */
  rested(gate: Gate): void;
}

/** A call's options, checked. Calls with no options share one. */
export interface Call {
  /**
   * - `manual`: from `acquire`. It may never be released, so it takes a slot only where slots are limited.
   * - `run`: it is always released.
   * - `job`: it is always released, and its answer is heard.
   */
  readonly use: 'manual' | 'run' | 'job';
  readonly cost: Readonly<Amounts>;
  /** The part of the cost that the caller stated, which is refused if it can never fit. */
  readonly stated: Readonly<Amounts> | undefined;
  readonly key: string | undefined;
  readonly pool: string | undefined;
  readonly priority: number;
  readonly signal: AbortSignal | undefined;
  readonly maxWaitMs: number;
  readonly maxPauseMs: number;
  /** Its success adds nothing to the retry budget. */
  readonly isRetry: boolean;
  /** It had a permit that went stale, so it goes to the front. */
  readonly again: boolean;
  /** Called when it has to wait for its own key. */
  readonly onHeldByKey: (() => void) | undefined;
}
