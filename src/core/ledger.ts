import { type Amounts, isNothing, ONE_REQUEST } from './cost.js';
import {
  type Counter,
  countArrivals,
  countsIn,
  forgetOld,
  newCounter,
  refund,
  spanMs,
  usedNow,
} from './counter.js';
import { type Limit, REQUESTS } from './limits.js';
import { birthsMs, forgetPredecessors, isRestored } from './predecessors.js';
import type { QuotaRecord } from './record.js';
import { addEntry, lastStampMs, logTotal, removeAmount, type TimeSeries, takeUntil } from './time-series.js';

/**
 * Counts `amounts` as arrived by `atMs`. Until that time has come they count as being spent now.
 * Unless the stamp `isDated` from round trips, no call may take a head start on it.
 * Returns the stamp under which it can be taken back.
 */
export function count(
  record: QuotaRecord,
  amounts: Readonly<Amounts>,
  atMs: number,
  nowMs: number,
  isDated = false,
): number {
  record.totalCalls += amounts.requests ?? 0;
  // A store that was down may hear of a call only when the call has left every window.
  // A clock that was set back also stamps calls before the record's birth, and those have not left.
  const sinceMs = Math.min(record.bornAtMs, nowMs);
  if (atMs < sinceMs && record.meters.every((counter) => atMs + spanMs(counter) <= sinceMs)) return atMs;
  // What is older than the record belongs to a lost one: see predecessors.ts.
  const stampMs = Math.max(atMs, record.bornAtMs);
  const trips = record.roundTrips;
  if (trips && !isDated && !isNothing(amounts)) trips.datedAfterMs = Math.max(trips.datedAfterMs, stampMs);
  if (amounts === ONE_REQUEST) addPending(record, REQUESTS, stampMs, 1);
  else for (const unit in amounts) addPending(record, unit, stampMs, amounts[unit] as number);
  return stampMs;
}

function addPending(record: QuotaRecord, unit: string, atMs: number, amount: number): void {
  if (amount <= 0) return;
  const pending = record.pending[unit];
  if (pending) addEntry(pending, atMs, amount);
  else record.pending[unit] = [atMs, amount];
}

/** Takes back amounts that were counted at `atMs`. */
export function uncount(record: QuotaRecord, amounts: Readonly<Amounts>, atMs: number, nowMs: number): void {
  fold(record, nowMs);
  if (isRestored(record, atMs)) return;
  for (const unit in amounts) {
    const amount = amounts[unit] as number;
    if (atMs > record.atMs) removeAmount(record.pending[unit] ?? [], atMs, amount);
    else for (const counter of record.meters) if (counter.unit === unit) refund(counter, atMs, amount, nowMs);
  }
  record.totalCalls -= amounts.requests ?? 0;
}

/** Moves amounts that were counted at `fromMs` to `toMs`. Returns the time at which they count now. */
export function recount(
  record: QuotaRecord,
  amounts: Readonly<Amounts>,
  fromMs: number,
  toMs: number,
  nowMs: number,
  isDated = false,
): number {
  // What cannot be taken back would count twice, and is late enough where it is.
  if (toMs <= fromMs && isRestored(record, fromMs)) return fromMs;
  uncount(record, amounts, fromMs, nowMs);
  return count(record, amounts, toMs, nowMs, isDated);
}

/** Lets time pass: what has arrived by now starts to age, and what is old enough leaves its window. */
export function fold(record: QuotaRecord, nowMs: number): void {
  if (nowMs > record.atMs) record.atMs = Math.floor(nowMs);
  for (const unit in record.pending) {
    const pending = record.pending[unit] as TimeSeries;
    if (pending.length === 0 || (pending[0] as number) > record.atMs) continue;
    const arrivals = takeUntil(pending, record.atMs);
    const boundariesMs = record.predecessors && birthsMs(record);
    for (const counter of record.meters)
      if (counter.unit === unit) countArrivals(counter, arrivals, boundariesMs);
  }
  for (const counter of record.meters) forgetOld(counter, nowMs);
  if (record.predecessors) forgetPredecessors(record, nowMs);
}

/** What has been granted in `unit` and is not known to have arrived. */
export function inTransit(record: QuotaRecord, unit: string): number {
  const pending = record.pending[unit];
  let total = pending ? logTotal(pending) : 0;
  for (const member of record.members) total += member.holding.unsent[unit] ?? 0;
  return total;
}

/** Makes sure that `limits` are counted. Returns whether any was new. */
export function declare(record: QuotaRecord, limits: readonly Limit[], nowMs: number): boolean {
  if (limits.every((limit, i) => record.meters[i]?.text === limit.text)) return false;
  const missing = limits.filter((limit) => !record.meters.some(({ text }) => text === limit.text));
  for (const { unit } of missing) takeOverPending(record, unit);
  record.meters = record.meters.concat(
    missing.map((limit) => newCounter(limit, record.meters, record.bornAtMs, nowMs)),
  );
  return missing.length > 0;
}

/** Where a unit was stored under another name, its calls that have yet to arrive count under the new one too. */
function takeOverPending({ meters, pending }: QuotaRecord, unit: string): void {
  if (pending[unit]) return;
  const stored = pending[meters.find((counter) => countsIn(counter, unit))?.unit ?? unit];
  if (stored) pending[unit] = [...stored];
}

/** Stops counting each limit that no member has declared for as long as its window. */
export function dropUndeclared(record: QuotaRecord, nowMs: number): void {
  let stale = false;
  for (const counter of record.meters) {
    const isHeld = record.members.some(({ limits }) => limits.includes(counter.text));
    if (isHeld || record.members.some(({ widerLimits }) => widerLimits?.includes(counter.text))) {
      counter.declaredAtMs = Math.max(Math.ceil(nowMs), lastStampMs(record.pending[counter.unit] ?? []));
      if (isHeld) counter.retired &&= undefined;
      else counter.retired = true;
    } else if (nowMs >= counter.declaredAtMs + spanMs(counter)) stale = true;
  }
  if (stale) {
    record.meters = record.meters.filter(
      (counter) => nowMs < counter.declaredAtMs + spanMs(counter) || counter.declaredAtMs >= Math.ceil(nowMs),
    );
  }
}

export function isHalfUsed(record: QuotaRecord, counter: Counter, nowMs: number): boolean {
  return usedNow(counter, nowMs) + inTransit(record, counter.unit) >= counter.capacity / 2;
}
