import { byScope, isPool, SHARED } from '../scopes.js';
import { heldSpans } from './batches.js';
import { blocksOf, concerns, giveBackMs, mayKeepFrom } from './crossings.js';
import { excusesOf, spentMsOf } from './excuses.js';
import { mayWaitAlone } from './pauses.js';
import { clearAtMs, declaredIn, fullSpans, usersByScope } from './room.js';
import {
  endOf,
  GRACE_MS,
  LEASE_MS,
  latenessMs,
  outsideMs,
  overlaps,
  POLL_MS,
  reactionMs,
  setBackMs,
  stepsOf,
  union,
} from './time.js';
import { waitsOf } from './waits.js';

/**
 * Never idle, and a dead holder frees what it held. A call waits only while one of its own scopes has no room
 * for someone who waits there, is handing out permits, has an excuse, or is kept by a call that waits elsewhere.
 */
export function checkIdleness(run) {
  const { scenario, world } = run;
  const waits = run.calls.flatMap((call) => permitWaits(run, call));
  const { spansFor, blocks } = obstaclesOf(run, waits);
  const holds = new Map(run.batches.map((batch) => [batch, heldSpans(batch)]));
  for (const wait of [...waits, ...run.batches.flatMap(pullWaits)]) {
    const { who, call, scopes, steps, fromMs, readyMs, toMs } = wait;
    const { prompt, polled } = spansFor(call);
    const graceMs = latenessMs(scenario, steps);
    const lookMs = graceMs + POLL_MS[steps > 1 ? 'key' : 'shared'];
    const lengthened = (spans = [], byMs) => spans.map(([startMs, endMs]) => [startMs, endMs + byMs]);
    const excused = union([
      [fromMs, readyMs + graceMs],
      ...lengthened(holds.get(wait.batch), graceMs),
      ...scopes.flatMap((scope) => lengthened(prompt.get(scope), graceMs)),
      ...scopes.flatMap((scope) => lengthened(polled.get(scope), lookMs)),
    ]);
    const idleMs = outsideMs(excused, fromMs, toMs);
    if (idleMs > 1 && idleMs > 1 + keptMs(scenario, blocks, wait, excused, graceMs)) {
      const sinceMs = endOf(excused, fromMs);
      world.fail('idle', `${who} waited ${idleMs} for nothing, between ${sinceMs} and ${toMs}.`);
    }
  }
}

/** How much of a wait, outside its `excused` spans, other calls may have had the room that it needed. */
function keptMs(scenario, blocks, wait, excused, graceMs) {
  const backMs = giveBackMs(scenario);
  let ms = 0;
  for (const block of blocks) {
    const [fromMs, toMs] = [
      Math.max(block.fromMs, wait.fromMs),
      Math.min(block.toMs + backMs + graceMs, wait.toMs),
    ];
    if (fromMs >= toMs || !concerns(scenario, block, wait.call)) continue;
    ms += Math.min(outsideMs(excused, fromMs, toMs), backMs + (mayKeepFrom(block, wait) ? block.keepMs : 0));
  }
  return ms;
}

/** `spansFor` gives a call's `excusedSpans`. For one with priority, a limit that is full for others is no excuse. */
export function obstaclesOf(run, waits) {
  const usual = excusedSpans(run, waits, () => true);
  const urgent = run.scenario.headroom ? excusedSpans(run, waits, ({ call }) => call.priority > 0) : usual;
  const spansFor = (call) => (call?.priority > 0 ? urgent : usual);
  const heldIn = (scope, call) => spansFor(call).held.get(scope) ?? [];
  const attempts = byScope(run.attempts, ({ call }) => call.scopes);
  return { spansFor, blocks: blocksOf(run, waits, heldIn, attempts) };
}

/** By scope: the spans after which a call must go at once, those after which it may take a poll, and both. */
function excusedSpans(run, waits, counts) {
  const attempts = usersByScope(run);
  const excuses = byScope(excusesOf(run), ({ scope }) => [scope]);
  const waiting = union(waits.map(({ fromMs, toMs }) => [fromMs, toMs]));
  // Unless there are rules, the others do not see at once that a call has given its permit back.
  const mayGiveBack = run.scenario.rules?.length
    ? []
    : [...unawareOfPools(run), ...overtakenByNews(run, waits, excuses)];
  const [prompt, polled, held] = [new Map(), new Map(), new Map()];
  for (const [scope, own] of byScope(waits, ({ scopes }) => scopes)) {
    const [soon, later] = [[], []];
    for (const [fromMs, toMs] of busySpans(run, scope, attempts.get(scope) ?? [], own.filter(counts)))
      (overlaps(mayGiveBack, [fromMs, toMs]) ? later : soon).push([fromMs, toMs + passingMs(run, toMs)]);
    for (const { fromMs, toMs, isForeseen } of excuses.get(scope) ?? [])
      (overlaps(isForeseen ? mayGiveBack : waiting, [fromMs, toMs]) ? later : soon).push([fromMs, toMs]);
    prompt.set(scope, union(soon));
    polled.set(scope, union(later));
    held.set(scope, union([...soon, ...later]));
  }
  return { prompt, polled, held };
}

/** A process that died keeps its place for its lease, so the others give it its grace when its turn comes. */
function passingMs({ processes, scenario }, atMs) {
  const keptMs = LEASE_MS + setBackMs(scenario);
  const dead = processes.filter(({ thread }) => thread.diedAtMs <= atMs && atMs < thread.diedAtMs + keptMs);
  return dead.length * (GRACE_MS + scenario.lateMs);
}

/** When a scope has no room, or is handing out a permit. */
function busySpans(run, scope, attempts, waits) {
  const handing = attempts.map(({ handedMs }) => [handedMs, handedMs]);
  return union([...handing, ...fullSpans(run, declaredIn(run, scope), attempts, waits)]);
}

/** The waits during which a call's key or pool may have been paused, which it learns only with its permit. */
function overtakenByNews({ scenario }, waits, excuses) {
  const isOvertaken = ({ scopes, fromMs, toMs }) =>
    scopes
      .slice(0, -1)
      .flatMap((scope) => excuses.get(scope) ?? [])
      .some((excuse) => excuse.fromMs >= fromMs - reactionMs(scenario) && excuse.fromMs <= toMs);
  return waits.filter(isOvertaken).map(({ fromMs, toMs }) => [fromMs, toMs]);
}

/** The waits during which a process may first learn, with a permit, that the server keeps pools. */
function unawareOfPools({ attempts, processes, calls }) {
  const firstNamedMs = (own) =>
    Math.min(...own.map(({ heard }) => (heard?.answer.pool ? heard.atMs : Infinity)));
  const namedMs = firstNamedMs(attempts);
  if (namedMs === Infinity) return [];
  return processes.flatMap((process) => {
    const awareMs = Math.min(
      firstNamedMs(attempts.filter((attempt) => attempt.process === process)),
      ...[...process.link.openedMs].map(([scope, atMs]) => (isPool(scope) ? atMs : Infinity)),
    );
    return calls
      .filter((call) => call.process === process)
      .flatMap(waitsOf)
      .filter(([fromMs, toMs]) => fromMs <= awareMs && toMs >= namedMs);
  });
}

/** When nothing that has happened so far can hold up a call any more. */
export function restedAtMs(run) {
  const { scenario, world } = run;
  // Where nobody waited, nobody found out that a process had died: it stays in the record for its lease.
  const ends = run.processes.map(({ thread, link }) =>
    thread.isDead ? thread.diedAtMs + LEASE_MS + spentMsOf(run) + setBackMs(scenario) : link.wellAtMs,
  );
  for (const { toMs } of excusesOf(run)) ends.push(toMs);
  for (const [scope, attempts] of byScope(run.attempts, ({ call }) => call.scopes))
    ends.push(clearAtMs(run, declaredIn(run, scope), attempts));
  return (
    ends.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), world.nowMs) +
    POLL_MS.key +
    reactionMs(scenario)
  );
}

export function permitWaits(run, call) {
  const { id, scopes, attempts, thread } = call;
  return waitsOf(call).map(([fromMs, toMs], retry) => ({
    who: `Call ${id}`,
    scopes,
    steps: stepsOf(call),
    call,
    batch: call.batch ?? call.outer?.batch,
    fromMs,
    readyMs: retry ? endOf(thread.stalls, fromMs) + retryDelayMs(run, attempts[retry - 1], retry) : fromMs,
    toMs,
  }));
}

/** The longest backoff before a call's n-th retry. The pause covers a stated wait, unless the call waits alone. */
function retryDelayMs(run, attempt, n) {
  const { scenario } = run;
  const { retryBaseMs } = scenario;
  const isPaused = attempt.heard?.answer.waitMs >= 250 && !mayWaitAlone(run, attempt);
  const delayMs = isPaused ? retryBaseMs : Math.min(2000, retryBaseMs * 3 ** n);
  return delayMs + setBackMs(scenario) + latenessMs(scenario, 1);
}

/** A `map` that has room for an item pulls it, unless the one before waits for the shared quota. */
function pullWaits(batch) {
  const { pulls, calls } = batch;
  const steps = Math.max(1, ...calls.map(stepsOf));
  return pulls.map(({ dueMs, atMs }, i) => ({
    who: `Item ${i} of a map`,
    scopes: [SHARED],
    batch,
    steps,
    fromMs: dueMs,
    readyMs: dueMs,
    toMs: atMs,
  }));
}
