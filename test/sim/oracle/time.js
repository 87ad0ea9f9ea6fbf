// The oracle knows only what callers, the server and the store could see. It never reads a record.

/** Sums of fractions are off by this much. It is no tolerance: a nanosecond. */
export const DUST = 1e-6;
export const LEASE_MS = 10_000;
/** The longest that a waiter goes without looking, when it misses a hint. */
export const POLL_MS = { shared: 250, key: 1000 };
/** How long others wait for a process whose turn has come. */
export const GRACE_MS = 20;
const REST_MS = 250;

/** Joins `[fromMs, toMs]` spans that overlap, and sorts them. */
export function union(spans) {
  const joined = [];
  for (const [fromMs, toMs] of [...spans].sort((a, b) => a[0] - b[0])) {
    const last = joined.at(-1);
    if (last && fromMs <= last[1]) last[1] = Math.max(last[1], toMs);
    else joined.push([fromMs, toMs]);
  }
  return joined;
}

/** How much of the time from `fromMs` to `toMs` lies outside `spans`, which do not overlap. */
export function outsideMs(spans, fromMs, toMs) {
  let ms = toMs - fromMs;
  for (const span of spans) ms -= Math.max(0, Math.min(toMs, span[1]) - Math.max(fromMs, span[0]));
  return ms;
}

export function overlaps(spans, [fromMs, toMs]) {
  return spans.some((span) => span[0] <= toMs && span[1] >= fromMs);
}

/** `atMs`, or the end of the `spans` that cover it. They are in order. */
export function endOf(spans, atMs) {
  return spans.reduce((ms, [fromMs, toMs]) => (fromMs <= ms && ms < toMs ? toMs : ms), atMs);
}

/**
 * When a process had trouble with the store. After a failure the limiter rests before it tries again, and
 * a stall in the same tick puts off the start of that rest.
 */
export function troublesOf({ thread, link }) {
  return link.troubles.map(({ fromMs, toMs, failed }) => [
    fromMs,
    failed ? endOf(thread.stalls, toMs) + REST_MS + 1 + thread.lateMs : toMs,
  ]);
}

/** When a process was stalled, or had trouble with the store. */
export function hindrances(process) {
  const { thread, link } = process;
  const unfinished = thread.isDead
    ? [...link.updating.values()].map((fromMs) => [fromMs, thread.diedAtMs])
    : [];
  return union([...thread.stalls, ...troublesOf(process), ...unfinished]);
}

/** How far ahead a process books on a remote store, and so how long it may put off a write. */
export function leadMs({ store }) {
  return store.kind === 'remote' ? Math.min(250, 6 * store.tripMs + 15) : 0;
}

/** How long an unhindered process may take to act on a grant: on a remote store it books ahead. */
export function reactionMs(scenario) {
  const { store, lateMs } = scenario;
  return store.kind === 'remote' ? leadMs(scenario) + lateMs + 3 * store.updateMs + 1 : 0;
}

/** How long a limiter may take to notice that there is room, and to take a call through so many `steps`. */
export function latenessMs({ lateMs, store }, steps) {
  return 2 * lateMs + 2 * store.slackMs + 4 + (2 + steps) * store.updateMs;
}

/** A call that passes several records looks at the earlier ones once more before it goes. */
export function stepsOf({ scopes }) {
  return scopes.length === 1 ? 1 : scopes.length + 1;
}

/** All that clocks were set back or stood still, by which any wait may be longer. */
export function setBackMs({ incidents }) {
  return incidents.reduce(
    (sum, { kind, ms }) => sum + (kind === 'clockBack' || kind === 'suspend' ? ms : 0),
    0,
  );
}

/**
 * The same for what starts at `atMs`. A clock that stood still delays nothing that starts after the storm,
 * but a process learns that the store's clock went back only at its next update, however late that is.
 */
export function setBackAtMs(scenario, atMs) {
  const ms = setBackMs(scenario);
  const isRecent = atMs <= scenario.stormMs + ms + reactionMs(scenario);
  return isRecent || scenario.incidents.some(({ kind }) => kind === 'clockBack') ? ms : 0;
}

/** A time before which the limiter cannot have made its last check of an attempt's permit. */
export function checkedFromMs(run, attempt) {
  if (attempt.checkedFromMs === undefined) {
    let atMs = attempt.handedMs;
    let leftMs = reactionMs(run.scenario);
    for (const [fromMs, toMs] of hindrances(attempt.process).reverse()) {
      if (fromMs > atMs) continue;
      if (atMs - toMs > leftMs) break;
      leftMs -= Math.max(0, atMs - toMs);
      atMs = fromMs;
    }
    attempt.checkedFromMs = Math.max(attempt.askedMs, atMs - leftMs);
  }
  return attempt.checkedFromMs;
}

/** Whether a lease of `process` on a record can have run out between the two times. */
export function lapsedBetween({ scenario }, { link }, scope, fromMs, toMs) {
  if (scenario.store.kind === 'memory') return false;
  return lapsesOf(link.writes.get(scope) ?? []).some(
    ({ atMs, endMs }) => atMs <= toMs && endMs > fromMs && endMs <= toMs,
  );
}

const lapses = new WeakMap();

/** Those of a finished run's `writes` whose lease ended before the next one. */
function lapsesOf(writes) {
  if (!lapses.has(writes)) {
    const leases = writes.map(({ computedMs, atMs }) => ({ atMs, endMs: computedMs + LEASE_MS }));
    lapses.set(
      writes,
      leases.filter(({ endMs }, i) => endMs <= (writes[i + 1]?.atMs ?? Infinity)),
    );
  }
  return lapses.get(writes);
}

/**
 * Whether the store may have lacked what `process` told it from `toldMs` on, when it granted a permit
 * between `grantMs` and `handedMs`: the record was lost, and that process had not been back to restore it.
 */
export function wasForgotten({ shelf }, scope, process, toldMs, grantMs, handedMs) {
  return shelf.losses.some(
    (loss) =>
      loss.scope === scope &&
      loss.atMs >= toldMs &&
      loss.atMs <= handedMs &&
      !(loss.backAtMs.get(process) < grantMs),
  );
}
