import { isRefusal } from './pauses.js';

const MOST_REFUSALS = 20;
const MOST_FOR_DEAD_KEY = 20;
/** The first pause, when the server states no wait. */
const PAUSE_MS = 2200;
/** How long a pace creeps before it climbs. */
const RAMP_MS = 20_000;
/** A batch probes twice as far apart each time, up to this. */
const PROBE_MS = 15_000;

/** Finishing the job: no call is dropped that waiting gets through, and little is sent in vain. */
export function checkOrdeal(run) {
  const { ordeal } = run.scenario;
  if (ordeal === 'dead key') return checkDeadKey(run);
  if (!ordeal) return;
  if (ordeal === 'outage' && firstFailures(run).length < 3) return;
  const dropped = run.calls.find(
    ({ attempts, inners }) => inners.length === 0 && !attempts.at(-1)?.succeeded,
  );
  if (dropped)
    run.world.fail('dropped', `Call ${dropped.id} ended after ${dropped.attempts.length} attempts.`);
  (ordeal === 'overload' ? checkOverload : checkOutage)(run);
}

function checkOverload({ world, scenario, attempts }) {
  const { amount, windowMs } = scenario.server.real;
  const refused = attempts.filter(({ heard }) => heard && isRefusal(heard.answer));
  const knownMs = Math.min(...refused.map(({ heard }) => heard.stored?.atMs ?? Infinity));
  const later = refused.filter(({ handedMs }) => handedMs > knownMs + scenario.store.updateMs).length;
  const done = attempts.filter(({ succeeded }) => succeeded);
  const leastMs = (done.length / amount) * windowMs;
  const tookMs = done.at(-1)?.handedMs;
  if (later > MOST_REFUSALS) world.fail('refusals', `${later} calls were refused after the first burst.`);
  const misledMs = RAMP_MS * stragglerShare(scenario.server.real, done, refused, knownMs);
  // The limiter takes a window to be a second at least.
  if (tookMs > (windowMs < 1000 ? 2 : 1.5) * leastMs + 3 * PAUSE_MS + misledMs && isBoundByServer(scenario))
    world.fail('slow', `The calls took ${tookMs}, where the server allows them in ${leastMs}.`);
}

/**
 * A call of the first burst that is so slow to connect that it arrives over a window after the first refusal can take
 * the place of a paced one. A server with a lower limit would have answered the same, so the pace is rightly lower
 * until it climbs. Returns the largest share of a window that such calls had taken when a paced call was refused.
 */
function stragglerShare({ amount, windowMs }, done, refused, knownMs) {
  const stragglers = done.filter(
    ({ handedMs, arrivedMs }) => handedMs <= knownMs && arrivedMs > knownMs + Math.max(windowMs, 1000),
  );
  const counts = refused
    .filter(({ handedMs }) => handedMs > knownMs)
    .map(
      ({ arrivedMs: atMs }) =>
        stragglers.filter(({ arrivedMs }) => arrivedMs <= atMs && arrivedMs > atMs - windowMs).length,
    );
  return Math.max(0, ...counts) / amount;
}

/** A `map` with few items open may be slower than the server. */
function isBoundByServer({ batches }) {
  return batches.every(({ concurrency, items }) => concurrency >= items.length);
}

/** The failed first attempts of the calls that were begun after the last good one. Fewer than three may just be bad items. */
function firstFailures({ scenario, attempts }) {
  const [{ toMs }] = scenario.server.episodes;
  const goodMs = Math.max(
    ...attempts.map(({ succeeded, arrivedMs, askedMs }) => (succeeded && arrivedMs < toMs ? askedMs : -1)),
  );
  return attempts
    .filter(
      (each) =>
        each.call.attempts[0] === each && each.askedMs > goodMs && each.heard?.answer.kind === 'failed',
    )
    .sort((a, b) => a.heard.atMs - b.heard.atMs);
}

/** While an answer that may yet be good is outstanding, three failures are not enough, and the batch needs a fourth. */
function outageShownMs(run) {
  const failures = firstFailures(run);
  const thirdMs = failures[2].heard.atMs;
  const answeredMs = run.attempts.flatMap(({ handedMs, heard }) =>
    heard && handedMs < thirdMs ? heard.atMs : [],
  );
  const calls = new Set(failures.map(({ call }) => call));
  const rowsMs = run.attempts.map((_, index) => rowOfFourMs(run.attempts.slice(index), calls));
  return Math.min(...rowsMs, Math.max(thirdMs, ...answeredMs));
}

/** When the first of the `attempts` had all failed, up to that of a fourth of the `calls`. An unanswered one breaks the row. */
function rowOfFourMs(attempts, calls) {
  const failed = new Set();
  let atMs = 0;
  for (const { call, heard } of attempts) {
    if (heard?.answer.kind !== 'failed') break;
    atMs = Math.max(atMs, heard.atMs);
    if (calls.has(call) && failed.add(call).size === 4) return atMs;
  }
  return Infinity;
}

/** From then on a batch sends only probes. */
function checkOutage(run) {
  const { world, scenario, attempts } = run;
  const [{ toMs }] = scenario.server.episodes;
  const failed = attempts.filter(({ heard }) => heard?.answer.kind === 'failed');
  const knownMs = outageShownMs(run);
  // Calls that were waiting for their permits by then still go.
  const probes = failed.filter(({ askedMs, handedMs }) => askedMs > knownMs + 500 && handedMs < toMs).length;
  if (probes > 5 + toMs / PROBE_MS) world.fail('outage', `${probes} calls probed an outage of ${toMs}.`);
}

function checkDeadKey({ world, scenario, attempts, batches: [{ error }] }) {
  if (attempts.length > MOST_FOR_DEAD_KEY || !error?.message.includes(scenario.server.words))
    world.fail('dead key', `After ${attempts.length} requests, the map ended with: ${error}`);
}
