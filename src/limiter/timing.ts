import { hasSlack, isWatched } from '../core/admission.js';
import type { Hold } from '../core/hold.js';
import { membersAhead, passingAtMs } from '../core/line.js';
import { holdsAnything, RENEW_MS } from '../core/members.js';
import { spanMs } from '../core/meter.js';
import type { QuotaRecord } from '../core/record.js';
import type { Store } from '../stores/store.js';
import type { Context } from './context.js';
import type { Gate } from './gate.js';
import { deadlineOf } from './queue.js';
import type { View } from './seat.js';

// When a gate next asks its store.

/** An update on a busy remote store takes about this many round trips, and this long for each rival's. */
const TRIPS = 8;
const RIVAL_MS = 5;
const MAX_LEAD_MS = 250;
/** From this lead on, the store is so slow that every write crowds out another. */
const SLOW_LEAD_MS = 10;
/** How often a waiter looks for a refund or a `resume`. Keys can be very many, so they look less often. */
const POLL_MS = { shared: 100, key: 1000, pool: 250 } as const;

/** In a long wait even a poll shows in the processor time. */
const LONG_WAIT_MS = 1000;
const LONG_WAIT_POLL_MS = 250;

/** Behind the first few in line, a member looks less often, or a crowd would do nothing but read. */
const FRONT = 8;
const POLL_MS_PER_PLACE = 25;
const SLOWEST_POLL_MS = 1000;

/** In memory a wait for a release needs no look, but only a timer keeps the process alive for it. */
const KEEP_ALIVE_MS = 86_400_000;

/** How long an update may take: 0 on one machine. */
export function leadMs({ latencyMs }: Store, { members }: QuotaRecord): number {
  return latencyMs === undefined
    ? 0
    : Math.min(TRIPS * latencyMs + RIVAL_MS * (members.length - 1), MAX_LEAD_MS);
}

/** How long before a call leaves a read must start, to be back in time. */
export function lastLookMs({ latencyMs = 0 }: Store): number {
  return 2 * latencyMs + 3;
}

/**
 * How long news of a call may wait, in the hope of riding with a grant: 0 for as long as promises keep
 * running, `undefined` for not at all. Its stamp is exact however late it is written.
 */
export function lingerMs(store: Store, { record, nowMs }: View): number | undefined {
  if (store.inMemory) return undefined;
  const lead = leadMs(store, record);
  if (lead >= SLOW_LEAD_MS && !isWatched(record)) {
    return Math.min(lead, ...record.meters.map((meter) => spanMs(meter) / 8));
  }
  return hasSlack(record, nowMs) ? 0 : undefined;
}

/**
 * A wait for a window does without hints, as a poll finds the rare refund soon enough. After a release or a
 * `resume`, a waiter that only polled would be late for its turn.
 */
export function needsHints(
  { store, settings }: Context,
  hold: Hold,
  { record, member, nowMs }: View,
): boolean {
  // Nobody else can write to a store that the limiter made for itself.
  if (store.inMemory) return settings.store !== undefined;
  if (hold.untilMs <= nowMs) return true;
  // Behind a stricter process, the turn comes as soon as that one has gone.
  const heldUp = record.members.some(
    ({ place, limits }) => place && limits.some((text) => !member.limits.includes(text)),
  );
  return (record.pauses !== undefined || heldUp) && membersAhead(record, member, nowMs) < FRONT;
}

/** When to look again for the calls that `hold` stops, or to renew what the gate holds. */
export function nextLookMs(gate: Gate, hold: Hold | undefined, view: View): number {
  return Math.min(
    hold ? endOfHoldMs(gate, hold, view) : Infinity,
    deadlineMs(gate, view),
    renewalMs(gate, view),
  );
}

function endOfHoldMs({ context: { store }, queue, parked, role }: Gate, hold: Hold, view: View): number {
  // Behind its own parked permit, a key has nothing to look for until that one moves.
  if (queue.size === 0 || (parked > 0 && !hold.certain)) return Infinity;
  if (store.inMemory && hold.lookAtMs === Infinity)
    return KEEP_ALIVE_MS * (Math.floor(view.localMs / KEEP_ALIVE_MS) + 2);
  const lead = hold.certain && !view.record.pauses ? leadMs(store, view.record) : 0;
  const { place } = view.member;
  const passAtMs = place ? passingAtMs(view.record, place, view.nowMs) : Infinity;
  const waitMs = Math.min(hold.lookAtMs, passAtMs) - view.nowMs;
  const lookInMs = waitMs > lead ? waitMs - lead : Math.max(waitMs, 0.001);
  if (store.inMemory) return view.localMs + lookInMs;
  const isLong = place !== undefined && view.nowMs - place.sinceMs >= LONG_WAIT_MS;
  const placeMs = Math.min(
    POLL_MS_PER_PLACE * membersAhead(view.record, view.member, view.nowMs),
    SLOWEST_POLL_MS,
  );
  return view.localMs + Math.min(lookInMs, Math.max(POLL_MS[role], placeMs, isLong ? LONG_WAIT_POLL_MS : 0));
}

function deadlineMs({ queue: { mostUrgent } }: Gate, { localMs }: View): number {
  const atMs = mostUrgent ? deadlineOf(mostUrgent) : Infinity;
  // One that has passed is still waiting for a check on the holders.
  return atMs > localMs ? atMs : localMs + 1;
}

function renewalMs({ context, parked }: Gate, { member: { holding }, localMs }: View): number {
  if (context.store.inMemory || !holdsAnything(holding)) return Infinity;
  const allParked = parked > 0 && Math.max(holding.unsent.requests ?? 0, holding.slots) <= parked;
  return allParked ? Infinity : localMs + RENEW_MS;
}
