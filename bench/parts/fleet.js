// Many processes on one Redis key.
import { setTimeout as sleep } from 'node:timers/promises';
import { runFleet, runFleetAgainstServer } from '../../test/support/fleet.js';
import { startRelay } from '../../test/support/relay.js';
import { refusalTarget, rounded, shareTarget, target, whole, withRedis } from '../tools.js';

async function shareOfQuota(store, perSecond, callers) {
  const during = () => sleep(15_000);
  const run = await runFleetAgainstServer({ store, perSecond, processes: 16, callers, during });
  return {
    refused: run.refused + run.errors.length,
    share: run.share,
    fewestCalls: Math.min(...run.calls),
    mostCalls: Math.max(...run.calls),
  };
}

async function capacity(store, processes, callers) {
  const fleet = { store, limits: '1000000000/s', processes, callers, during: () => sleep(2000) };
  const { startMs, endMs, members } = await runFleet(fleet);
  const calls = members.reduce((sum, member) => sum + member.calls, 0);
  return {
    processes,
    callers,
    perSecond: (calls * 1000) / (endMs - startMs),
    failed: members.flatMap((member) => member.errors).length,
    longestMs: Math.max(...members.map((member) => member.longestMs)),
  };
}

export const measure = () =>
  withRedis(async (redis) => {
    const near = await shareOfQuota(redis.url, 100, 8);
    const relay = await startRelay(redis.port, { delayMs: () => Math.random() * 20 });
    const far = await shareOfQuota(`redis://127.0.0.1:${relay.port}`, 20, 4).finally(() => relay.close());
    const capacities = [];
    for (const callers of [1, 100]) {
      for (const processes of [1, 4, 16]) capacities.push(await capacity(redis.url, processes, callers));
    }
    return { near, far, capacities };
  });

const targets = (what, { refused, share, fewestCalls, mostCalls }) => [
  refusalTarget(`${what}: calls refused or failed`, refused),
  shareTarget('The same: quota used', share, 0.95),
  target(
    'The same: calls per process',
    `${fewestCalls} to ${mostCalls}`,
    'none under half the most',
    2 * fewestCalls >= mostCalls,
  ),
];

export const tables = ({ near, far, capacities }) => [
  [...targets('`100/s`', near), ...targets('`20/s`, with 0 to 20 ms added each way to Redis', far)],
  capacities.map((row) => ({
    Processes: row.processes,
    'Callers in each': row.callers,
    'Calls/s in all': rounded(row.perSecond),
    Failed: row.failed,
    'Longest call, ms': whole(row.longestMs),
  })),
];
