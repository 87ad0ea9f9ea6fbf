import { Caller } from './caller.js';
import { INCIDENTS } from './incidents.js';
import { spell } from './limits.js';
import { apart } from './rules.js';

// Races of one call against queues of others. Where one returns `rivals`, each `{ calls, most }`, its `call` must
// go before every queue has got its `most` calls through, `capacity` in each round.

const ONE = { requests: 1 };
const PLAN = { cost: ONE, real: ONE, statesAll: true, priority: 0, maxWaitMs: Infinity, abortAtMs: Infinity };
/** A flow may lose a turn in each scope that its call passes. */
const TURNS = 6;
/** By then a call that needs two scopes may keep one for longer than it takes to get the other. */
const ROUNDS = 12;

/**
 * Pauses all, under a shared limit of `amount` calls in a window, or none. `add` makes a call `afterMs` later
 * than the first, which waits for `pausedMs`.
 */
function line(run, { racers, style }, amount) {
  const { nowMs } = run.world;
  const { updateMs } = run.scenario.store;
  const limits = amount ? [spell({ unit: 'requests', amount, windowMs: amount * (50 + 10 * updateMs) })] : [];
  for (const racer of racers) INCIDENTS.setLimits(run, racer, { limits });
  INCIDENTS.pause(run, racers[0], { ms: 400 + 16 * updateMs });
  const add = (racer, { key, ...tags }, { afterMs = 0, ...more } = {}) => {
    const atMs = nowMs + 100 + 4 * updateMs + afterMs;
    const plan = { ...PLAN, process: run.processes.indexOf(racer), style, atMs, tookMs: [0, 5] };
    return new Caller(run, { ...plan, ...apart(run, key, tags), ...more });
  };
  return { add, pausedMs: 300 + 12 * updateMs };
}

/** A call comes after a long queue of its process, with another value of the `fairBy` tag. */
function flows(run, contest) {
  const { racers, tags } = contest;
  const { fairBy = 'key' } = run.scenario;
  const { add } = line(run, contest, 1);
  const calls = run.world.random.times(TURNS + 2, () => add(racers[0], { ...tags, [fairBy]: 'busy' }));
  const call = add(racers[0], { ...tags, [fairBy]: 'quiet' });
  return { check: 'fairBy', call, rivals: [{ calls, most: TURNS }] };
}

/** A call needs a tenant's scope and a model's. Calls that need only one fill each, and more come after it. */
function streams(run, contest) {
  const { racers, tags, rivals } = contest;
  const { random } = run.world;
  const { fairBy = 'key' } = run.scenario;
  const { add } = line(run, contest);
  const addStream = ({ tags: own, capacity }) => {
    const [racer, tookMs] = [random.pick(...racers), [0, 10 + random.ms(100)]];
    // As many flows, they would rightly each have a turn first.
    const flow = { [fairBy]: `stream${run.calls.length}`, ...own };
    const most = ROUNDS * capacity;
    return {
      most,
      capacity,
      calls: random.times(most + 1, (i) => add(racer, flow, { tookMs, afterMs: i < capacity ? 0 : 2 })),
    };
  };
  const call = add(random.pick(...racers), tags, { afterMs: 1 });
  return { check: 'starved', call, rivals: rivals.map(addStream) };
}

/** A call with priority comes while others fill all but the headroom. The check for idleness judges it. */
function urgent(run, contest) {
  const { random } = run.world;
  const { add, pausedMs } = line(run, contest, 5);
  random.times(6, () => add(random.pick(...contest.racers), {}));
  add(random.pick(...contest.racers), {}, { priority: 1, afterMs: pausedMs * 1.2 });
}

export const CONTESTS = { flows, streams, urgent };
