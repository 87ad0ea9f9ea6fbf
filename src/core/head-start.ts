// A call that is known to take a while to reach the server may leave that much before its place is free.
//
// An answer shows that its call arrived no later than the next one would if it were sent at `answer − floor`.
// The call is stamped one head start after that, which is never earlier than the margin alone would put it. So
// whoever takes no head start (a new process or route, `run`, an older release) loses nothing of the margin.
import type { Amounts } from './cost.js';
import { type Counter, counterWaitMs, usedNow } from './counter.js';
import { inTransit } from './ledger.js';
import { SENT_MARGIN_MS } from './margin.js';
import type { Member, QuotaRecord } from './record.js';
import {
  estimateFloorMs,
  forgetOldTrips,
  isNoNearer,
  isRegular,
  isSettled,
  knows,
  meanTripMs,
  newRoundTrips,
  PERIOD_MS,
  quickestTarget,
  type RoundTrips,
  type TripTarget,
} from './round-trips.js';
import { lastStampMs, totalFrom } from './time-series.js';

/** For how long the full margin is kept after a refusal. Whatever misled the floor would do so again each time. */
const AFTER_REFUSAL_MS = 600_000;
/** A longer head start costs one window with none, so the floor must rise by more than this. */
const LEAST_GAIN_MS = 2;
/** How often a wait for an answer looks again at most. */
const LEAST_LOOK_MS = 5;

export function headStartMs({ floorMs }: Pick<RoundTrips, 'floorMs'>): number {
  return Math.min(floorMs, SENT_MARGIN_MS);
}

function hasFloor(trips: RoundTrips): boolean {
  return isSettled(trips) && isRegular(trips);
}

/** Whether a member's calls to `target` can be dated by their answers, and may take a head start. */
export function isTrusted(trips: RoundTrips, memberId: string, target: TripTarget): boolean {
  return hasFloor(trips) && knows(trips, memberId, target) && isNoNearer(trips, memberId, target);
}

/** Notes whether the next call of `member`, which is timed if it has a `target`, may take a head start. */
export function declareHeadStart(
  { roundTrips }: QuotaRecord,
  member: Member,
  target: TripTarget | undefined,
): void {
  if (roundTrips && target !== undefined && isTrusted(roundTrips, member.id, target))
    member.hasHeadStart = true;
  else member.hasHeadStart &&= undefined;
}

/** Whether the margin is lost in each of its windows. A deeper bucket makes up for it, and a calendar has few windows. */
export function paysMargin({ kind, calendar, capacity, retired }: Counter): boolean {
  return !retired && (kind === 'window' ? !calendar : kind === 'bucket' && capacity <= 1);
}

/** How soon after an arrival its place can be used again. */
function reuseMs({ kind, windowMs, capacity, amount }: Counter): number {
  return kind === 'concurrent' ? Infinity : (windowMs * capacity) / amount;
}

/** Whether answers come before their calls' places are needed, so that a call can keep its place until it has one. */
export function awaitsAnswers({ meters }: QuotaRecord, trips: RoundTrips): boolean {
  const meanMs = meanTripMs(trips);
  return meters.every((counter) => counter.retired || meanMs < reuseMs(counter));
}

/**
 * What is left of a wait for `counter`, given the record's round trips. It `isCertain` unless it is for calls
 * that have yet to arrive.
 */
export function shortenedWaitMs(
  record: QuotaRecord,
  counter: Counter,
  wait: { ms: number; isCertain: boolean; hasHeadStart: true | undefined },
  nowMs: number,
): number {
  const trips = record.roundTrips;
  if (!trips || !hasFloor(trips)) return wait.ms;
  if (!wait.isCertain) {
    // An answer that comes now can date its call that far back.
    const backMs = awaitsAnswers(record, trips) ? trips.floorMs : headStartMs(trips);
    return Math.max(wait.ms - backMs, Math.min(wait.ms, LEAST_LOOK_MS));
  }
  // It would keep taking the place of a call that has none.
  const isFair = wait.hasHeadStart && record.members.every((member) => !member.place || member.hasHeadStart);
  if (!isFair || !givesHeadStart(counter)) return wait.ms;
  const undatedForMs = trips.datedAfterMs + reuseMs(counter) - nowMs;
  return Math.min(wait.ms, Math.max(wait.ms - headStartMs(trips), undatedForMs));
}

function givesHeadStart(counter: Counter): boolean {
  // A bucket's debt may go back to a call that was not dated, unless the last one took all of it.
  const isOneCall = counter.kind !== 'bucket' || (counter.log.at(-1) ?? 0) >= counter.capacity;
  // A longer window would outlast the answers that its calls were dated by, and gains next to nothing.
  return paysMargin(counter) && isOneCall && reuseMs(counter) <= PERIOD_MS;
}

/** What `status` shows as used: a place that a call has taken with its head start counts once. */
export function shownUse(record: QuotaRecord, counter: Counter, nowMs: number): number {
  const travelling = inTransit(record, counter.unit);
  const used = usedNow(counter, nowMs) + travelling;
  if (!record.roundTrips || used <= counter.capacity || !paysMargin(counter)) return used;
  const soonMs = nowMs + headStartMs(record.roundTrips);
  const staying = totalFrom(counter.log, Math.floor(soonMs - reuseMs(counter)) + 1);
  return Math.max(counter.capacity, Math.min(used, staying + travelling));
}

/** No call takes a head start on those that are counted so far. */
export function distrustStamps(record: QuotaRecord, trips: RoundTrips): void {
  const lastMs = Math.max(record.atMs, ...Object.values(record.pending).map(lastStampMs));
  trips.datedAfterMs = Math.max(trips.datedAfterMs, lastMs);
}

/** Notes whether a call that is granted for `atMs` goes before its place is free. */
export function noteHeadStart(
  record: QuotaRecord,
  trips: RoundTrips,
  cost: Readonly<Amounts>,
  atMs: number,
): void {
  const isFull = (counter: Counter): boolean =>
    paysMargin(counter) &&
    counterWaitMs(counter, inTransit(record, counter.unit), cost[counter.unit] ?? 0, atMs) > 0;
  if (!trips.gaveHeadStart && record.meters.some(isFull)) trips.gaveHeadStart = true;
}

/** The server has refused a call. Before any head start was taken, that says nothing against the floor. */
export function suspendHeadStart({ roundTrips: trips }: QuotaRecord, atMs: number): void {
  if (trips?.gaveHeadStart) trips.datedAfterMs = Math.max(trips.datedAfterMs, atMs + AFTER_REFUSAL_MS);
}

/** After a loss nothing says how the calls that came back were dated, so only what a refusal depends on is kept. */
export function restoreRoundTrips(record: QuotaRecord, copy: QuotaRecord, nowMs: number): void {
  const before = [record.roundTrips, copy.roundTrips];
  record.roundTrips = undefined;
  for (const trips of before) {
    if (!trips?.gaveHeadStart) continue;
    record.roundTrips ??= { ...newRoundTrips(record.revision, nowMs), gaveHeadStart: true };
    record.roundTrips.datedAfterMs = Math.max(record.roundTrips.datedAfterMs, trips.datedAfterMs);
  }
}

/** Brings the round trips up to `nowMs`. Call it before `record.atMs` moves on. */
export function refreshRoundTrips(record: QuotaRecord, trips: RoundTrips, nowMs: number): void {
  const isUnused = nowMs > Math.max(trips.busyAtMs + PERIOD_MS, trips.datedAfterMs);
  // A step too small for `rewind` would still keep old answers for longer than a floor may rest on them.
  const clockWentBack = trips.busyAtMs > nowMs + PERIOD_MS;
  if (isUnused || clockWentBack) {
    record.roundTrips = undefined;
    return;
  }
  // An older release has written since, and its calls are stamped by the margin alone.
  if (trips.revision !== record.revision) distrustStamps(record, trips);
  forgetOldTrips(trips, nowMs);
}

/** Moves the floor to where the answers put it. */
export function followFloor(record: QuotaRecord, trips: RoundTrips): void {
  const floorMs = estimateFloorMs(trips);
  const gainMs = headStartMs({ floorMs }) - headStartMs(trips);
  const isLonger = gainMs > 0 && floorMs > trips.floorMs + LEAST_GAIN_MS;
  const target = quickestTarget(trips);
  if (isLonger || target?.route !== trips.floorTarget?.route) distrustStamps(record, trips);
  if (isLonger || gainMs <= 0) trips.floorMs = floorMs;
  trips.floorTarget = target;
}
