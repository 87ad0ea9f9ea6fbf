import { admit, holdFor } from '../core/admission.js';
import type { Demand, Hold } from '../core/hold.js';
import {
  type Backlog,
  callsPerTurn,
  holdInLine,
  stand,
  takeTurn,
  usualGraceMs,
  type Waiting,
} from '../core/line.js';
import { addShare, countsSlots } from '../core/members.js';
import type { Member, QuotaRecord } from '../core/record.js';
import type { Grant } from './claim.js';
import type { Call, Context } from './context.js';
import { deadlineOf, type Queue, type Waiter } from './queue.js';
import { leadMs } from './timing.js';

/** The most calls that one update grants, so that the first of them need not wait for a million more. */
const BATCH = 1024;

const NOTHING = {};

export interface Served {
  grants: Grant[];
  /** Whom each of them is for. */
  waiters: Waiter[];
  /** Why the next call has to wait. Absent when none is left, or the batch is full. */
  hold: Hold | undefined;
  held: Waiter | undefined;
  changed: boolean;
}

export function demandOf(limits: readonly string[], { cost }: Call): Demand {
  return { limits, cost, ahead: NOTHING, callsAhead: 0 };
}

/** Grants one call, for use at `atMs`, and adds it to what `member` holds. */
export function grantCall(
  record: QuotaRecord,
  member: Member,
  call: Call,
  demand: Demand,
  atMs: number,
): Grant {
  const reports = call.use === 'job';
  const slot = call.use !== 'manual' || countsSlots(record);
  const probe = admit(record, demand, reports, atMs);
  const grant = { cost: call.cost, slot, reports, incident: record.incident, atMs, probe };
  addShare(member.holding, grant);
  return grant;
}

/** Inside an update: grants the calls that can go, in order, and stands in line for the rest. */
export function serve(
  context: Context,
  queue: Queue,
  record: QuotaRecord,
  member: Member,
  nowMs: number,
): Served {
  const served: Served = { grants: [], waiters: [], hold: undefined, held: undefined, changed: false };
  const lead = leadMs(context.store, record);
  const contested = record.members.some((other) => other.place && other !== member);
  let waiter = queue.first;
  let run = queue.sizeAtPriorityOf(waiter);
  const standFor = ({ call }: Waiter): Waiting => {
    const { cost, priority } = call;
    const turnCalls = lead > 0 ? callsPerTurn(record, demandOf(member.limits, call), lead / 2) : undefined;
    const calls = queue.size - served.grants.length;
    const backlog: Backlog = { cost, priority, run, calls, turnCalls, parents: context.parents };
    served.changed =
      stand(record, member, backlog, usualGraceMs(record) + Math.floor(lead), nowMs) || served.changed;
    return member as Waiting;
  };

  while (waiter && served.grants.length < BATCH) {
    const demand = demandOf(member.limits, waiter.call);
    const hold = contested ? holdInLine(record, standFor(waiter), nowMs) : holdFor(record, demand, nowMs);
    // The rest of a turn is booked with its first call.
    const reachMs = member.place?.taken ? 2 * lead : lead;
    if (hold && !(lead > 0 && canBookAhead(context, record, hold, waiter, reachMs, nowMs))) {
      served.hold = hold;
      served.held = waiter;
      break;
    }
    served.grants.push(grantCall(record, member, waiter.call, demand, hold?.untilMs ?? nowMs));
    served.waiters.push(waiter);
    if (member.place) takeTurn(record, member as Waiting, nowMs);
    waiter = queue.after(waiter);
    if (--run === 0) run = queue.sizeAtPriorityOf(waiter);
  }

  if (waiter) standFor(waiter);
  else if (member.place) {
    member.place = undefined;
    served.changed = true;
  }
  if (served.grants.length > 0) {
    served.changed = true;
    if (!countsSlots(record)) member.holding.slots = 0;
  }
  return served;
}

/**
 * A remote store is asked a few round trips early, or every window would be longer by them. Unlike a
 * reservation this is safe however late the call then leaves: its permit counts as being spent until it has.
 */
function canBookAhead(
  context: Context,
  record: QuotaRecord,
  hold: Hold,
  waiter: Waiter,
  reachMs: number,
  nowMs: number,
): boolean {
  const waitMs = hold.untilMs - nowMs;
  return (
    hold.certain && !record.pauses && waitMs <= reachMs && context.clock.now() + waitMs <= deadlineOf(waiter)
  );
}
