// What a refusal does to the adaptive pace.
import { roundingOf, SECOND } from './duration.js';
import { type Pace, paceEndMs, rateAt } from './pace.js';
import type { QuotaRecord } from './record.js';
import { sentSoFar } from './traffic.js';

/** A run of calls that ended in refusals, with those of its probes. Each refusal works the pace out again. */
export interface Overrun {
  /** When the pause before it ended, and how many requests had been sent by then. */
  fromMs: number;
  sentBefore: number;
  /** The requests sent up to its last refusal, and how many were refused. */
  sent: number;
  refused: number;
  firstAtMs: number;
  /** Its last pause: when it ends, how much of it the server may not have needed, and the least window it suggests. */
  untilMs: number;
  spareMs: number;
  windowMs: number;
  /** The server states this same wait at any pace, so it says nothing of its rate. */
  hasFlatWait: boolean;
  /** The rate and the ramp of the pace that it ran under. */
  rate?: number | undefined;
  rampMs?: number | undefined;
  /** How many in a row came before the pace had even got back to what the server had accepted. */
  strikes: number;
}

const LIGHT_CUT = 0.9;
const DEEP_CUT = 0.8;
/** The deepest cut where the accepted rate is in doubt. */
const BLIND_CUT = 0.6;
/** After this many cuts that did not help, the server is taken to refuse at any pace. */
const MAX_STRIKES = 4;
const UNDONE_MS = 300_000;
/** Without a pace, refusals of so many, and such a share, show that there is a real limit after all. */
const FLOOD = { refused: 10, share: 0.6 };
/** Fewer refusals than this, out of the blue, are soon forgotten, and fewer accepted calls show no rate. */
const FEW = 3;
/** A quiet client's calls show its own rate, not the server's. So only a pace that was refused is cut below this. */
const LEAST_FIRST_RATE = 2;
const RAMP_MS = { brief: 5000, least: 20_000, first: 60_000, most: 600_000 };
/** Our own second pause, with its jitter. A limit that either of the first two gets past may be far shorter. */
const OWN_PAUSE_MS = 4400;

export interface Refusal {
  /** Its call was granted after the last refusal. */
  isNews: boolean;
  /** 0 for one that will be told again. */
  count: 0 | 1;
  /** The pause that it caused; 0 if a longer one was running. */
  pauseMs: number;
  isStated: boolean;
  memberId: string;
}

/** Call it after `applyRefusal`. */
export function slowDown(record: QuotaRecord, refusal: Refusal, nowMs: number): void {
  const sent = sentSoFar(record, refusal.memberId);
  const last = record.overrun;
  const pace = paceInUse(record, sent, nowMs);
  // A refused probe belongs to the overrun before it. So does a run that is too short to measure, as when a sliding
  // window lets calls through one by one. Not after a first burst, which a bucket would never accept again.
  const tooFew = pace && last?.rate !== undefined ? FEW : 1;
  const isNew = !last || (refusal.isNews && sent - last.sent > tooFew);
  const overrun = isNew ? nextOverrun(last, pace, nowMs) : last;
  // The oldest mark is never thinned out, so it should be this run's start.
  record.marks = record.marks?.filter(({ atMs }) => atMs >= overrun.fromMs);
  overrun.refused += refusal.count;
  // A slow refusal may come when calls are going again.
  if (isNew || refusal.isNews || nowMs < overrun.untilMs) overrun.sent = sent;
  if (refusal.pauseMs > 0) {
    const isRepeated = last !== undefined && repeatsWait(last, refusal, isNew && pace !== undefined);
    Object.assign(overrun, pauseOf(refusal, isRepeated), { untilMs: record.throttle?.untilMs ?? nowMs });
  }
  if (isFlood(overrun) && overrun.strikes >= MAX_STRIKES)
    Object.assign(overrun, { strikes: 0, rate: undefined });
  record.overrun = overrun;
  record.pacing = overrun.strikes < MAX_STRIKES ? paceAfter(record, overrun) : undefined;
}

/** The pace, if calls were keeping up with it. A refusal says nothing of one that they were far under. */
function paceInUse({ overrun, pacing, members }: QuotaRecord, sent: number, nowMs: number): Pace | undefined {
  if (!pacing || members.some(({ place }) => place)) return pacing;
  const allowed = (pacing.low * (nowMs - pacing.atMs)) / SECOND;
  return sent - (overrun?.sent ?? 0) >= allowed / 2 ? pacing : undefined;
}

function nextOverrun(last: Overrun | undefined, pace: Pace | undefined, nowMs: number): Overrun {
  const isEarly = pace !== undefined && nowMs < pace.atMs + pace.rampMs;
  const wasUndone = last !== undefined && last.strikes >= MAX_STRIKES;
  return {
    fromMs: last?.untilMs ?? 0,
    sentBefore: last?.sent ?? 0,
    sent: 0,
    refused: 0,
    firstAtMs: Math.floor(nowMs),
    untilMs: Math.floor(nowMs),
    spareMs: 0,
    windowMs: SECOND,
    hasFlatWait: false,
    rate: pace && rateAt(pace, nowMs),
    // A refusal in the climb confirms the limit, so the next ramp stays under it for longer.
    rampMs: pace && Math.min(pace.rampMs * (isEarly ? 1 : 2), RAMP_MS.most),
    strikes: wasUndone ? MAX_STRIKES : isEarly ? (last?.strikes ?? 0) + 1 : 0,
  };
}

/**
 * The time until a window has room changes with the pace. A wait that stays the same is flat: the server's answer
 * to any refusal, which says nothing of its rate. Within one overrun, what was found at its start stands.
 */
function repeatsWait(last: Overrun, { pauseMs }: Refusal, isNewPace: boolean): boolean {
  return pauseMs === last.windowMs && (isNewPace || last.hasFlatWait);
}

function pauseOf(
  { pauseMs, isStated }: Refusal,
  isRepeated: boolean,
): Pick<Overrun, 'spareMs' | 'windowMs' | 'hasFlatWait'> {
  if (!isStated) return { spareMs: Math.min(pauseMs, OWN_PAUSE_MS), windowMs: SECOND, hasFlatWait: false };
  // Any wait of a second may be all rounding, so it shows nothing.
  const hasFlatWait = isRepeated && pauseMs > SECOND;
  return { spareMs: isRepeated ? pauseMs : roundingOf(pauseMs), windowMs: pauseMs, hasFlatWait };
}

function isFlood({ refused, sent, sentBefore, rate }: Overrun): boolean {
  return rate === undefined && refused >= FLOOD.refused && refused > FLOOD.share * (sent - sentBefore);
}

function paceAfter(record: QuotaRecord, overrun: Overrun): Pace | undefined {
  const { untilMs, firstAtMs, refused, strikes, rate = Infinity } = overrun;
  // A refusal just after the first pause may only show that the server's window had not quite passed.
  const isTooShort = strikes === 1 && overrun.sent - (record.marks?.[0]?.sent ?? 0) - refused <= FEW;
  // A lone refusal with a flat wait may be chance, and then the length of the run before it is too.
  const isInDoubt = isTooShort || (strikes > 0 && refused < FEW && overrun.hasFlatWait);
  let accepted = Math.max(acceptedRate(record, overrun), isInDoubt ? BLIND_CUT * rate : 0);
  // The last cut before the pace is given up must be deep enough, so it takes the whole pause as needed.
  if (strikes === MAX_STRIKES - 1)
    accepted = Math.min(
      accepted,
      Math.max(acceptedRate(record, { ...overrun, spareMs: 0 }), BLIND_CUT * rate),
    );
  // With nothing accepted there is nothing to go by, but for the pace that was in force.
  const shown = Math.min(accepted > 0 ? accepted : Infinity, rate);
  if (shown === Infinity) return undefined;
  const isBrief = rate === Infinity && refused < FEW;
  const high = rate === Infinity ? Math.max(shown, LEAST_FIRST_RATE) : shown;
  const usualMs = Math.min(Math.max(10 * (untilMs - firstAtMs), RAMP_MS.least), RAMP_MS.first);
  const rampMs = isBrief ? RAMP_MS.brief : Math.max(usualMs, overrun.rampMs ?? 0);
  const low = high * (strikes > 0 && high === rate ? DEEP_CUT : LIGHT_CUT);
  return {
    low,
    high,
    atMs: untilMs,
    rampMs,
    nextAtMs: record.pacing?.atMs === untilMs ? record.pacing.nextAtMs : 0,
  };
}

/**
 * The requests a second that were accepted from the burst's start to the end of the pause. The start is not known,
 * so the one that gives the highest rate counts: too high a pace soon corrects itself, and too low a one does not.
 */
function acceptedRate(
  { marks = [] }: QuotaRecord,
  { sent, refused, untilMs, spareMs, windowMs }: Overrun,
): number {
  const rates = marks.map(
    (mark) => (1000 * (sent - mark.sent - refused)) / Math.max(untilMs - spareMs - mark.atMs, windowMs),
  );
  return Math.max(0, ...rates);
}

/** Until when the last overrun still matters. */
export function overrunEndMs({ overrun, pacing }: QuotaRecord): number {
  const memoryMs = overrun && overrun.strikes >= MAX_STRIKES ? UNDONE_MS : RAMP_MS.brief;
  return Math.max(overrun ? overrun.untilMs + memoryMs : -Infinity, pacing ? paceEndMs(pacing) : -Infinity);
}

export function forgetPace(record: QuotaRecord): void {
  record.pacing = record.overrun = record.marks = undefined;
}

export function expirePace(record: QuotaRecord, nowMs: number): void {
  if (record.pacing && nowMs >= paceEndMs(record.pacing)) record.pacing = undefined;
  if (!record.overrun || nowMs < overrunEndMs(record)) return;
  // The marks from before it would count its refusals as accepted.
  const { untilMs } = record.overrun;
  record.marks = record.marks?.filter(({ atMs }) => atMs >= untilMs);
  record.overrun = undefined;
}
