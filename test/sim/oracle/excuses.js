import { ruleLimits } from '../rules.js';
import { SHARED } from '../scopes.js';
import { isRefusal, lifts, pausedBy } from './pauses.js';
import { declaredIn, endedMs } from './room.js';
import {
  endOf,
  GRACE_MS,
  hindrances,
  LEASE_MS,
  overlaps,
  reactionMs,
  setBackAtMs,
  troublesOf,
} from './time.js';
import { waitsOf } from './waits.js';

// What holds calls up, apart from the limits: `{ scope, fromMs, toMs, isForeseen }`. One in the shared scope
// holds up every call. Unless its end is foreseen, those who waited through it may go a poll later.

const LIFE_CHECK_MS = 300;
const PROBE_MS = 1000;
/** A permit that has been kept this long may have been written off, and is then asked for again. */
const STALE_MS = LEASE_MS - 1000;
/** The pace after a refusal has ended by then. */
const SLOWED_MS = 620_000;

export function excusesOf(run) {
  const excuses = [];
  const excuse = (scope, fromMs, toMs, more) =>
    excuses.push({ scope, fromMs, toMs: toMs + setBackAtMs(run.scenario, fromMs), ...more });
  for (const add of [addOrders, addRefusals, addBudgets, addDeparted, addOvertaking, addFaults])
    add(run, excuse);
  return excuses;
}

/** How long a call that nobody saw end can count against a limit. */
export function spentMsOf(run) {
  const { margin = 1000 } = run.scenario;
  const declared = [...declaredIn(run, SHARED), ...declaredIn(run, '')];
  const limits = [...declared.map(({ limit }) => limit), ...ruleLimits(run.scenario)];
  return (margin === Infinity ? 1000 : margin) + Math.max(0, ...limits.map(({ spanMs }) => spanMs));
}

function addOrders({ orders, processes, scenario, shelf }, excuse) {
  for (const order of orders) {
    const { scope, process, atMs, doneMs, ms = 0 } = order;
    const storedMs = endOf(process.thread.stalls, atMs) + reactionMs(scenario);
    // A pause makes calls give their permits back, and a `resume` comes unannounced.
    excuse(scope, atMs, storedMs);
    // A record that is put back may bring its pause back too.
    const resumes = orders.filter(
      (each) => lifts(each, order) && each.atMs > doneMs && shelf.losses.length === 0,
    );
    const resumedMs = Math.min(...resumes.map((each) => each.doneMs ?? Infinity));
    excuse(scope, atMs, Math.min(storedMs + ms, resumedMs), { isForeseen: resumedMs > storedMs + ms });
  }
  for (const { declared } of processes)
    for (const { fromMs } of declared.slice(1)) excuse(SHARED, fromMs, fromMs);
}

/** The pause after each refusal, and the probe that follows it. */
function addRefusals(run, excuse) {
  const { attempts, scenario } = run;
  const refusals = attempts
    .filter(({ heard }) => heard && isRefusal(heard.answer))
    .flatMap((attempt) => pausedBy(attempt.heard).map((scope) => ({ ...attempt, scope, rung: -1 })));
  for (const refusal of refusals) {
    const { scope, heard, process, handedMs } = refusal;
    const { atMs, answer } = heard;
    let { waitMs } = answer;
    if (!(waitMs >= 250)) {
      // With no stated wait the pause doubles, but only for a call that went after the last refusal.
      const earlier = refusals.filter((other) => other.scope === scope && other.heard.atMs <= handedMs);
      refusal.rung = 1 + Math.max(-1, ...earlier.map(({ rung }) => rung));
      waitMs = Math.min(2200 * 2 ** refusal.rung, 30_000);
    }
    const untilMs = endOf(process.thread.stalls, atMs) + waitMs;
    excuse(
      scope,
      atMs,
      untilMs + (scenario.adaptive !== false && answer.kind === 'throttled' ? SLOWED_MS : 0),
    );
    for (const probe of probesOf(run, scope, atMs, Math.max(untilMs, toldMs(heard))))
      excuse(scope, probe.handedMs, Math.min(endedMs(probe), probe.handedMs + PROBE_MS));
  }
}

/** A budget that the server has reported holds until its reset, and counts the calls that await an answer. */
function addBudgets(run, excuse) {
  const { attempts, scenario } = run;
  const spans = new Map();
  for (const attempt of attempts) {
    const { heard, call } = attempt;
    if (!heard?.answer.budgets) continue;
    const resetMs = endedMs(attempt) + scenario.server.budget.windowMs;
    // A call that drew on another pool than expected is charged to both.
    for (const scope of new Set([heard.scope, scenario.server.budget.pools ? call.scopes[0] : call.home])) {
      excuse(scope, heard.atMs, resetMs);
      const [fromMs, toMs] = spans.get(scope) ?? [Infinity, 0];
      spans.set(scope, [Math.min(fromMs, heard.atMs), Math.max(toMs, resetMs, toldMs(heard))]);
    }
  }
  const reports = ({ call }) => call.style === 'job' || call.style === 'retryIf';
  for (const [scope, [fromMs, toMs]] of spans) {
    // A success after the reset that does not mention the budget is the end of it.
    for (const attempt of probesOf(run, scope, fromMs, toMs, (each) => reports(each) && each.succeeded))
      if (reports(attempt)) excuse(scope, attempt.handedMs - reactionMs(scenario), endedMs(attempt));
  }
}

/** A scope's attempts that end from `fromMs` on, up to the first after `toMs` that `settles` the matter. */
function probesOf({ attempts, scenario, shelf }, scope, fromMs, toMs, settles = wasAnswered) {
  const own = attempts.filter((each) => each.call.scopes.includes(scope) && endedMs(each) >= fromMs);
  const afterMs = toMs + reactionMs(scenario) + setBackAtMs(scenario, fromMs);
  const last = own.findIndex((each) => each.handedMs > afterMs && settles(each));
  // A record that is put back may want another probe.
  return last < 0 || shelf.losses.length > 0 ? own : own.slice(0, last + 1);
}

/** No call can settle what a process has heard before that is stored, which is late if it is cut off. */
function toldMs({ stored, atMs }) {
  return stored?.atMs ?? atMs;
}

function wasAnswered({ arrivedMs, overMs }) {
  return arrivedMs !== undefined && overMs !== undefined;
}

/** Others may have left room for a call that went away, or whose key's permit went stale while it waited. */
function addDeparted(run, excuse) {
  const spentMs = spentMsOf(run);
  // Where there are rules, the others watch for that.
  const isForeseen = run.scenario.rules?.length > 0;
  for (const call of run.calls) {
    const waits = waitsOf(call);
    const endMs = waits[call.attempts.length]?.[1];
    if (endMs !== undefined)
      for (const scope of call.scopes) excuse(scope, endMs, endMs, { departed: call, isForeseen });
    if (run.scenario.store.kind === 'memory') continue;
    for (const [fromMs, toMs] of waits) {
      if (toMs - fromMs < STALE_MS) continue;
      for (const scope of call.scopes.slice(0, -1)) excuse(scope, fromMs + STALE_MS, toMs + spentMs);
    }
  }
}

/** A call of a higher priority levels the others' rounds. One whose turn that brings on sees it after their grace. */
function addOvertaking({ attempts, calls, processes }, excuse) {
  for (const { call, process, handedMs } of attempts) {
    const isOvertaken = (other) =>
      other.priority < call.priority &&
      other.process !== process &&
      overlaps(waitsOf(other), [handedMs, handedMs]);
    if (!calls.some(isOvertaken)) continue;
    for (const scope of call.scopes)
      excuse(scope, handedMs, handedMs + GRACE_MS * (processes.length - 1), { isForeseen: true });
  }
}

function addFaults(run, excuseIn) {
  const { scenario, processes, shelf, warnedMs } = run;
  const spentMs = spentMsOf(run);
  const excuse = (fromMs, toMs) => excuseIn(SHARED, fromMs, toMs);
  // Those who are put back hold what they held, until they speak or their lease ends.
  for (const atMs of [...warnedMs, ...shelf.losses.map((loss) => loss.atMs)])
    excuse(atMs - reactionMs(scenario), atMs + LEASE_MS + spentMs);
  for (const { kind, atMs } of scenario.incidents) if (kind === 'clockBack') excuse(atMs, atMs);
  for (const process of processes) {
    const { diedAtMs } = process.thread;
    for (const { scope, atMs } of process.link.lostHints) excuseIn(scope, atMs, atMs);
    // A call whose process outlasts its lease is counted when that ends, and again when it really leaves.
    for (const [fromMs, toMs] of hindrances(process))
      excuse(fromMs, toMs + (toMs - fromMs > STALE_MS ? 2 * spentMs : 0));
    // What it could not tell, or wrote without hearing back, stands until its lease ends or it tries again.
    for (const [fromMs, toMs] of troublesOf(process)) excuse(fromMs, toMs + LEASE_MS + spentMs);
    if (diedAtMs === Infinity) continue;
    // On one machine it is found dead by the first who has to wait for it. Elsewhere its lease runs out.
    const local = scenario.store.kind === 'local';
    const asks = local ? run.calls.flatMap(waitsOf).map(([fromMs]) => fromMs) : [];
    for (const fromMs of [
      diedAtMs,
      ...asks.filter((atMs) => atMs > diedAtMs && atMs < diedAtMs + LEASE_MS + spentMs),
    ])
      excuse(fromMs, fromMs + (local ? LIFE_CHECK_MS : LEASE_MS) + PROBE_MS + spentMs);
  }
}
