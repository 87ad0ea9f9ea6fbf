// Processes that share a quota in the directory `store`. The tests and the benchmark both run these.
import { setTimeout as sleep } from 'node:timers/promises';
import { makeCertificate } from '../support/certificate.js';
import { callAll, withCrew } from '../support/crew.js';
import { machineNowMs, startStrictServer } from '../support/strict-server.js';

/** With no `store`, each member has a private limiter. */
function withMembers({ store, limits, margin, ...options }, use) {
  return withCrew(new URL('./member.js', import.meta.url), options, async (crew) => {
    await callAll(crew, 'open', { name: store && 'api', store, limits, margin });
    return use(crew);
  });
}

/** `{ atMs, member }` for every call, in order. */
function inOrder(timesByMember) {
  const calls = timesByMember.flatMap((times, member) => times.map((atMs) => ({ atMs, member })));
  return calls.sort((a, b) => a.atMs - b.atMs);
}

/** 4 processes make `calls` each at 1/200ms, and stall for up to 130 ms. `reserve` swaps in the naive method. */
export function stallingProcesses({ store, calls, reserve = false }) {
  const [processes, gapMs] = [4, 200];
  return withMembers({ store, limits: `1/${gapMs}ms`, count: processes }, async (crew) => {
    await callAll(crew, 'startStalling', 130);
    const times = reserve
      ? callAll(crew, 'reserveThenSleep', { calls, startMs: machineNowMs() + gapMs, gapMs, processes })
      : callAll(crew, 'callAtOnce', calls);
    return inOrder(await times);
  });
}

/** `count` processes or `threads` make `calls` each at 20/s. `linedUp` holds them all until all wait. */
export function crowd({ calls, linedUp = false, ...options }) {
  return withMembers({ limits: '20/s', ...options }, async (crew) => {
    const [first] = crew;
    if (linedUp) await first.call('pause');
    const [times] = await Promise.all([
      callAll(crew, 'callAtOnce', calls),
      linedUp && first.call('untilWaiting', crew.length * calls).then(() => first.call('resume')),
    ]);
    return inOrder(times);
  });
}

/** One process has `queued` calls at 1/100ms, and another makes single ones. Gives `{ waitMs, passedBy }` for each. */
export function behindQueue({ store, singles, queued = 5000, priority }) {
  return withMembers({ store, limits: '1/100ms', count: 2 }, async ([busy, other]) => {
    await busy.call('queue', queued);
    const calls = [];
    for (let single = 0; single < singles; single++) {
      // Comes at a different point of the window each time.
      await sleep(200 + (100 * single) / singles);
      calls.push(await other.call('callOnce', { priority }));
    }
    const busyTimes = await busy.call('usesSoFar');
    return calls.map(({ askedMs, atMs }) => ({
      waitMs: atMs - askedMs,
      passedBy: busyTimes.filter((ms) => ms > askedMs && ms < atMs).length,
    }));
  });
}

/** The time from the kill -9 of the only slot's holder to the call of a process that has waited `waitedMs`. */
export function recoveryMs({ store, waitedMs }) {
  return withMembers({ store, limits: '1 concurrent', count: 2 }, async ([holder, next]) => {
    await holder.call('hold');
    const called = next.call('callOnce');
    await sleep(waitedMs);
    const killedMs = machineNowMs();
    await holder.kill();
    return (await called).atMs - killedMs;
  });
}

/** Gives `use` a server whose first connection takes 300 ms longer, and the `env` that trusts it. */
export async function withSlowFirstConnection(dir, settings, use) {
  const { tls, caFile } = makeCertificate(dir);
  const server = await startStrictServer({ ...settings, tls, firstHandshakeMs: 300 });
  try {
    await use(server.url, { NODE_EXTRA_CA_CERTS: caFile });
    return await server.arrivals();
  } finally {
    await server.close();
  }
}

/** The arrivals of `run(() => fetch(url))` at 1/s, when the first connection is slow. */
export function fetchesUnderRun({ store, calls, margin }) {
  return withSlowFirstConnection(store, {}, (url, env) =>
    withMembers({ store, limits: '1/s', margin, env }, ([member]) =>
      member.call('fetchUnderRun', url, calls),
    ),
  );
}
