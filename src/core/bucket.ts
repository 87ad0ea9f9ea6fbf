import { EPSILON } from './cost.js';

export interface BucketRate {
  amount: number;
  windowMs: number;
  capacity: number;
}

/**
 * How far a token bucket is from full, as of `debtAtMs`. The debt is in tokens × `windowMs`, so a
 * millisecond repays exactly `amount` of it and no remainder is ever rounded away.
 */
export interface BucketLevel {
  debt: number;
  debtAtMs: number;
}

export function debtAt(rate: BucketRate, level: BucketLevel, nowMs: number): number {
  return Math.max(0, level.debt - Math.max(0, nowMs - level.debtAtMs) * rate.amount);
}

/** Spending that is stamped before the last counts from the last, which can only delay. */
export function spend(rate: BucketRate, level: BucketLevel, atMs: number, tokens: number): void {
  level.debt = debtAt(rate, level, atMs) + tokens * rate.windowMs;
  level.debtAtMs = Math.max(level.debtAtMs, atMs);
}

/** How long until the bucket has refilled enough for `tokens`; 0 if it holds them now. */
export function refillWaitMs(rate: BucketRate, level: BucketLevel, nowMs: number, tokens: number): number {
  const short = debtAt(rate, level, nowMs) + (tokens - rate.capacity) * rate.windowMs;
  // After a clock was set back, the debt is stamped ahead, and is not repaid before then.
  return short <= EPSILON * rate.windowMs ? 0 : short / rate.amount + Math.max(0, level.debtAtMs - nowMs);
}
