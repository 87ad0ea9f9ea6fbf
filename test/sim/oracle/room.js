import { byScope, limitsIn, SHARED } from '../scopes.js';
import { DUST, endOf, leadMs, setBackAtMs } from './time.js';

// When a limit may rightly have had no room. Each call is counted for as long as the guarantees allow, and
// no refund is, so the limiter never sees less room than this does.

/** A window's log merges its entries beyond this many, which makes some of them count for longer. */
const LOG_ENTRIES = 128;

/** How far a server's calendar may be off. Calls wait that long past a reset, and count on both sides that near it. */
export const SKEW_MS = 1000;

/** The share of each limit that a call must leave free. */
export function headroomOf({ headroom = 0 }, { priority }) {
  return priority > 0 ? 0 : headroom;
}

/** That share of a limit, in whole units. */
export function keptOf({ capacity }, headroom) {
  return Math.floor(capacity * headroom + DUST);
}

/** The margins after `permit.sent()`, after a hand-over, and after a call that broke off. */
export function marginsOf({ margin }) {
  return {
    sentMs: margin ?? 50,
    handedMs: margin ?? 1000,
    brokenMs: margin === Infinity ? 1000 : 0,
  };
}

/** `{ limit, fromMs, toMs }` of each limit that anyone has declared for a scope. */
export function declaredIn({ processes, scenario }, scope) {
  if (scope !== SHARED)
    return limitsIn(scenario, scope).map((limit) => ({ limit, fromMs: 0, toMs: Infinity }));
  const all = processes.flatMap(({ declared }) =>
    declared.flatMap(({ limits, fromMs, toMs }) => limits.map((limit) => ({ limit, fromMs, toMs }))),
  );
  const same = (a, b) => a.limit.text === b.limit.text && a.fromMs === b.fromMs && a.toMs === b.toMs;
  return all.filter((each, i) => all.findIndex((other) => same(each, other)) === i);
}

/** The spans in which one of the `declared` limits has no room, after `attempts`, for one of the `waits`. */
export function fullSpans(run, declared, attempts, waits) {
  return declared.flatMap(({ limit, fromMs, toMs }) => {
    const charges = chargesOf(run, limit, attempts, deferralMs(run.scenario, limit));
    const refillMs = refillMsOf(limit, declared);
    const edges = [
      fromMs,
      toMs,
      ...waits.flatMap((wait) => [wait.fromMs, wait.toMs]),
      ...charges.flatMap((charge) => [charge.fromMs, charge.toMs]),
    ].filter((atMs) => atMs >= fromMs && atMs <= toMs);
    const times = [...new Set(edges)].sort((a, b) => a - b);
    const spans = [];
    for (let i = 1; i < times.length; i++) {
      const atMs = times[i - 1];
      let wanted = -Infinity;
      for (const wait of waits)
        if (wait.fromMs <= atMs && atMs < wait.toMs)
          wanted = Math.max(wanted, roomFor(run, limit, wait.call));
      if (wanted < 0) continue;
      let over = wanted - limit.capacity;
      for (const charge of charges) if (charge.fromMs <= atMs && atMs < charge.toMs) over += charge.amount;
      if (over > DUST) spans.push([atMs, times[i]]);
      else if (limit.burst) {
        const roomAtMs = refilledAtMs(charges, refillMs, atMs) + over * refillMs;
        if (roomAtMs > atMs) spans.push([atMs, Math.min(roomAtMs, times[i])]);
      }
    }
    return spans;
  });
}

function roomFor({ scenario }, limit, call) {
  const cost = call.cost[limit.unit] ?? 1;
  return cost > 0 ? Math.min(limit.capacity, cost + keptOf(limit, headroomOf(scenario, call))) : 0;
}

/** When the `declared` limits count none of the `attempts` any more, if no write was put off. */
export function clearAtMs(run, declared, attempts) {
  const ends = declared.map(({ limit }) => {
    const charges = chargesOf(run, limit, attempts);
    if (limit.burst) return refilledAtMs(charges, refillMsOf(limit, declared), Infinity);
    return charges.at(-1)?.toMs ?? 0;
  });
  return Math.max(0, ...ends);
}

/** Until when one of `count` charges counts in full. A bucket starts to refill at once. */
function countedUntilMs({ burst, windowMs, resetMs }, agesFromMs, count) {
  if (resetMs !== undefined) return agesFromMs <= resetMs - SKEW_MS ? resetMs + SKEW_MS + 1 : Infinity;
  if (burst) return agesFromMs;
  return agesFromMs + (count > LOG_ENTRIES ? windowMs * 1.05 : windowMs);
}

/** The time in which a bucket regains one unit. One that is new takes over the debt of a slower one. */
function refillMsOf({ unit }, declared) {
  const buckets = declared.map(({ limit }) => limit).filter((each) => each.burst && each.unit === unit);
  return Math.max(...buckets.map(({ windowMs, amount }) => windowMs / amount));
}

/** When a bucket has regained the charges that age by `untilMs`. */
function refilledAtMs(charges, refillMs, untilMs) {
  let atMs = -Infinity;
  for (const { agesFromMs, amount } of charges)
    if (agesFromMs <= untilMs) atMs = Math.max(atMs, agesFromMs) + amount * refillMs;
  return atMs;
}

/** What each attempt takes of a limit from `fromMs` on, in the order in which they start to age. */
function chargesOf({ scenario }, limit, attempts, deferredMs = 0) {
  const { unit, windowMs } = limit;
  const charges = attempts
    .filter(({ isOuter }) => !(isOuter && windowMs))
    .map((attempt) => {
      const { cost, real } = attempt.call;
      const endMs = windowMs ? arrivedByMs(scenario, limit, attempt, deferredMs) : endedMs(attempt);
      // A stamp is rounded up, and is the latest that the store's time can be.
      const agesFromMs = endMs + 1 + 2 * scenario.store.slackMs + setBackAtMs(scenario, attempt.handedMs);
      return {
        fromMs: attempt.handedMs,
        agesFromMs,
        toMs: countedUntilMs(limit, agesFromMs, attempts.length),
        amount: windowMs ? Math.max(cost[unit] ?? 0, real[unit] ?? 0) : 1,
      };
    });
  return charges.sort((a, b) => a.agesFromMs - b.agesFromMs);
}

/**
 * By scope: the attempts, and the outer calls. One of those is charged nothing, but has its slot back from the
 * end of its first inner attempt.
 */
export function usersByScope({ attempts, calls }) {
  const outers = calls.flatMap((call) => {
    const handedMs = Math.min(...call.inners.flatMap((inner) => inner.attempts).map(endedMs));
    return handedMs < (call.overMs ?? Infinity)
      ? { isOuter: true, call, process: call.process, handedMs, overMs: call.overMs }
      : [];
  });
  return byScope([...attempts, ...outers], ({ call }) => call.scopes);
}

export function endedMs({ overMs, handedMs, process: { thread } }) {
  return endOf(thread.stalls, overMs ?? Math.max(handedMs, thread.diedAtMs));
}

/** The call's end, or the margin after the last step that the limiter saw, if that is sooner or the end proved nothing. */
function arrivedByMs(scenario, limit, attempt, deferredMs) {
  const { sentMs, handedMs, broken, overMs, call, process } = attempt;
  const margins = marginsOf(scenario);
  const endMs = endedMs(attempt);
  // A job has not left until it says so.
  const [stepMs, marginMs] =
    sentMs === undefined
      ? [call.style === 'job' ? endMs : handedMs, margins.handedMs]
      : [sentMs, margins.sentMs];
  const byMarginMs = endOf(process.thread.stalls, stepMs) + marginMs;
  // A call whose round trip is timed may keep its place until its answer, for up to 1 s.
  if (attempt.trip) {
    const answeredMs = endOf(process.thread.stalls, attempt.trip.answer?.toMs ?? Infinity);
    return Math.min(answeredMs, byMarginMs - marginMs + 1000);
  }
  if (broken || overMs === undefined) return marginMs < Infinity ? byMarginMs : endMs + margins.brokenMs;
  // A bucket cannot be charged in the past, so once the margin has run out it counts the call from the write of its end.
  const writtenMs = endMs + deferredMs;
  if (limit.burst && endMs < byMarginMs && byMarginMs <= writtenMs) return writtenMs;
  // What it used beyond its estimate counts from when it is settled.
  return call.real[limit.unit] > call.cost[limit.unit] ? endMs : Math.min(endMs, byMarginMs);
}

/** How long a process may put off the write of a call's end. */
function deferralMs(scenario, { spanMs }) {
  return scenario.store.kind === 'remote' ? Math.min(leadMs(scenario), spanMs / 8) + scenario.lateMs : 0;
}
