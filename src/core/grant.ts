import { admit, blockerFor } from './admission.js';
import { appended } from './arrays.js';
import type { Tally } from './attempts.js';
import { type Blocker, demandOf } from './blocker.js';
import type { Amounts } from './cost.js';
import {
  blockerInQueue,
  callsPerTurn,
  joinQueue,
  othersWait,
  takeTurn,
  usualGraceMs,
  type Waiting,
} from './fair-queue.js';
import { declareHeadStart } from './head-start.js';
import { addShare, countsSlots, type Share } from './members.js';
import type { Member, QuotaRecord } from './record.js';
import type { TripTarget } from './round-trips.js';

/** The most calls that one update grants, so that the first of them need not wait for a million more. */
const BATCH = 1024;

/** What the rules need to know of a call. */
export interface CallSpec {
  /**
   * - `acquire`: it may never be released, so it takes a slot only where slots are limited.
   * - `run`: it is always released.
   * - `job`: it is always released, and its response is reported.
   */
  readonly use: 'acquire' | 'run' | 'job';
  readonly cost: Readonly<Amounts>;
  readonly priority: number;
  /** The share of each limit that it must leave free. */
  readonly headroom: number;
  /** Where it goes, if its round trip is timed. */
  readonly target?: TripTarget | undefined;
}

export interface Queued {
  readonly call: CallSpec;
  /** When its `maxWait` ends, on its member's own clock. */
  readonly deadlineMs: number;
}

/** A member's waiting calls, in the order in which they should go. */
export interface CallQueue<W extends Queued> {
  readonly size: number;
  /** Returns a function that gives the next call each time. */
  inTurn(): () => W | undefined;
  sizeAtPriorityOf(waiter: W | undefined): number;
}

/** One call's right to go, as far as one record is concerned. */
export interface Grant extends Share, Tally {
  /** The record's incident at the time. */
  incident: number;
  /** From when it may be used, in the store's time. */
  atMs: number;
  /** It is the first call after a pause. */
  probe: boolean;
  /** How much of the adaptive pace it took up. */
  pacedMs: number;
}

export interface Grants<W> {
  granted: { waiter: W; grant: Grant }[];
  /** The first call that is left, and why it must wait. Absent when none is left, or the batch is full. */
  blocked: { waiter: W; blocker: Blocker } | undefined;
  changed: boolean;
}

export interface GrantTerms {
  nowMs: number;
  /** The same moment on the member's own clock. */
  localMs: number;
  /** How long an update may take, and so how far ahead a call may be booked. */
  leadMs: number;
  parents: string[] | undefined;
}

/** Grants the calls that can go, in order, and keeps the member's place in the fair queue for the rest. */
export function grantCalls<W extends Queued>(
  record: QuotaRecord,
  member: Member,
  queue: CallQueue<W>,
  terms: GrantTerms,
): Grants<W> {
  const { nowMs } = terms;
  const result: Grants<W> = { granted: [], blocked: undefined, changed: false };
  const contested = othersWait(record, member);
  const next = queue.inTurn();
  let waiter = next();
  let run = queue.sizeAtPriorityOf(waiter);
  const takePlace = ({ call }: W): Waiting => {
    if (declareBacklog(record, member, call, run, queue.size - result.granted.length, terms))
      result.changed = true;
    return member as Waiting;
  };

  while (waiter && result.granted.length < BATCH) {
    declareHeadStart(record, member, waiter.call.target);
    const demand = demandOf(member, waiter.call.cost, waiter.call.headroom);
    const blocker = contested
      ? blockerInQueue(record, takePlace(waiter), nowMs)
      : blockerFor(record, demand, nowMs);
    if (blocker && !canBookAhead(record, member, blocker, waiter, terms)) {
      result.blocked = { waiter, blocker };
      break;
    }
    const { use, cost } = waiter.call;
    const atMs = blocker?.untilMs ?? nowMs;
    const reports = use === 'job';
    const slot = use !== 'acquire' || countsSlots(record);
    const paceFromMs = Math.max(record.pacing?.nextAtMs ?? 0, atMs);
    const probe = admit(record, demand, reports, atMs);
    const pacedMs = record.pacing ? Math.max(0, record.pacing.nextAtMs - paceFromMs) : 0;
    const { incident, successes = 0, refusals = 0 } = record;
    const grant = { cost, slot, reports, incident, successes, refusals, atMs, probe, pacedMs };
    addShare(member.holding, grant);
    result.granted = appended(result.granted, { waiter, grant });
    if (member.place) takeTurn(record, member as Waiting, nowMs);
    waiter = next();
    if (--run === 0) run = queue.sizeAtPriorityOf(waiter);
  }

  if (waiter) takePlace(waiter);
  else if (member.place) {
    member.place = undefined;
    result.changed = true;
  }
  if (result.granted.length > 0) {
    result.changed = true;
    if (!countsSlots(record)) member.holding.slots = 0;
  }
  return result;
}

/** States what the member has queued: `calls` in all, of which `run` have the first one's priority. */
function declareBacklog(
  record: QuotaRecord,
  member: Member,
  { cost, priority, headroom }: CallSpec,
  run: number,
  calls: number,
  { leadMs, parents, nowMs }: GrantTerms,
): boolean {
  const turnCalls = leadMs > 0 ? callsPerTurn(record, demandOf(member, cost), leadMs / 2) : undefined;
  const graceMs = usualGraceMs(record) + Math.floor(leadMs);
  const backlog = { cost, priority, headroom: headroom || undefined, run, calls, turnCalls, parents };
  return joinQueue(record, member, backlog, graceMs, nowMs);
}

/**
 * A remote store is asked a few round trips early, or every window would be longer by them. This is safe
 * however late the call then leaves, because a grant counts as being spent until its call has left.
 */
function canBookAhead(
  record: QuotaRecord,
  member: Member,
  blocker: Blocker,
  waiter: Queued,
  { leadMs, nowMs, localMs }: GrantTerms,
): boolean {
  if (leadMs === 0 || !blocker.certain || record.pauses) return false;
  const waitMs = blocker.untilMs - nowMs;
  // The rest of a turn is booked with its first call.
  const reachMs = member.place?.taken ? 2 * leadMs : leadMs;
  return waitMs <= reachMs && localMs + waitMs <= waiter.deadlineMs;
}
