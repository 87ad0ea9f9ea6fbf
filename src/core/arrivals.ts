// Stamps the calls whose sending and answer are both seen. head-start.ts says what the stamps are good for.
import type { Amounts } from './cost.js';
import { arrival, type Counted, noteStamp, type RecordEvent } from './events.js';
import {
  awaitsAnswers,
  distrustStamps,
  followFloor,
  headStartMs,
  isTrusted,
  paysMargin,
} from './head-start.js';
import { count, isHalfUsed, recount } from './ledger.js';
import { SENT_MARGIN_MS } from './margin.js';
import type { QuotaRecord } from './record.js';
import {
  addTrip,
  isRegular,
  isSettled,
  largestExcessMs,
  MAX_TRIP_MS,
  newRoundTrips,
  type RoundTrips,
  type TripTarget,
} from './round-trips.js';

/** A call with no answer yet may be this much later than the latest so far. */
const SPARE_MS = 5;

export interface TimedCall {
  cost: Readonly<Amounts>;
  memberId: string;
  target: TripTarget;
}

/** A call was written to its socket. `before` and `counted` are as in `arrival`. */
export function departure(
  { cost, memberId, target }: TimedCall,
  before: Counted | undefined,
  counted: Counted,
): RecordEvent {
  return (record, atMs, nowMs) => {
    const trips = record.roundTrips;
    counted.sentAtMs = atMs;
    counted.isDated = trips !== undefined && !before && isTrusted(trips, memberId, target);
    if (!trips || !counted.isDated)
      return arrival(cost, SENT_MARGIN_MS, before, counted)(record, atMs, nowMs);
    const byMs = atMs + (awaitsAnswers(record, trips) ? MAX_TRIP_MS : unansweredMarginMs(trips));
    noteStamp(counted, record, count(record, cost, byMs, nowMs, true));
  };
}

function unansweredMarginMs(trips: RoundTrips): number {
  const lateMs = Math.min(SENT_MARGIN_MS, largestExcessMs(trips) + SPARE_MS);
  return Math.max(SENT_MARGIN_MS, headStartMs(trips) + lateMs);
}

/** The answer came `tripMs` after the `departure` that was written to `before`. */
export function roundTrip(call: TimedCall, tripMs: number, before: Counted, counted: Counted): RecordEvent {
  const { cost } = call;
  return (record, atMs, nowMs) => {
    const trips = roundTripsIfBusy(record, nowMs);
    const wasQuicker = trips !== undefined && learn(record, trips, call, tripMs);
    const { atMs: beforeMs = atMs, sentAtMs = atMs, isDated = false } = before;
    if (!trips || tripMs >= MAX_TRIP_MS || !(isDated || isRegular(trips)))
      return arrival(cost, undefined, before, counted)(record, atMs, nowMs);
    const byMarginMs = Math.min(atMs, sentAtMs + SENT_MARGIN_MS);
    const stampMs = wasQuicker ? atMs : Math.max(byMarginMs, atMs - trips.floorMs + headStartMs(trips));
    // A stamp that has begun to age is only ever moved later: a bucket could not give the time back.
    const isKept = beforeMs <= atMs && stampMs <= beforeMs;
    if (isKept) counted.atMs = beforeMs;
    else noteStamp(counted, record, recount(record, cost, beforeMs, stampMs, nowMs, isDated && !wasQuicker));
  };
}

/** A limiter that is far below its limits keeps no round trips, since it would gain nothing by them. */
function roundTripsIfBusy(record: QuotaRecord, nowMs: number): RoundTrips | undefined {
  // A limit of one was full when the call left, though it may be free again by the time of the answer.
  const isBusy = record.meters.some(
    (counter) => paysMargin(counter) && (counter.capacity <= 1 || isHalfUsed(record, counter, nowMs)),
  );
  if (!isBusy) return record.roundTrips;
  record.roundTrips ??= newRoundTrips(record.revision, nowMs);
  record.roundTrips.busyAtMs = Math.floor(nowMs);
  return record.roundTrips;
}

/** Takes in a round trip. Returns whether it was quicker than a floor that was trusted. */
function learn(record: QuotaRecord, trips: RoundTrips, call: TimedCall, tripMs: number): boolean {
  const wasSettled = isSettled(trips);
  const wasQuicker = wasSettled && tripMs < trips.floorMs;
  addTrip(trips, call.memberId, call.target, tripMs);
  followFloor(record, trips);
  if (wasQuicker || !wasSettled) distrustStamps(record, trips);
  return wasQuicker;
}
