// Measures fleets on one Redis key. Usage: npm run build && node bench/fleet.js [seconds] [valkey-server]
import { setTimeout as sleep } from 'node:timers/promises';
import { runFleet, runFleetAgainstServer } from '../test/support/fleet.js';
import { startRedis } from '../test/support/redis.js';
import { startRelay } from '../test/support/relay.js';

const [seconds = '20', server = 'redis-server'] = process.argv.slice(2);
const redis = await startRedis(server);
const relay = await startRelay(redis.port, { delayMs: () => Math.random() * 20 });
const during = () => sleep(Number(seconds) * 1000);

async function shareOfQuota(store, perSecond, callers) {
  const run = await runFleetAgainstServer({ store, perSecond, processes: 16, callers, during });
  return {
    refused: run.refused,
    failed: run.errors.length,
    'quota used, %': Number((run.share * 100).toFixed(1)),
    'calls per process': `${Math.min(...run.calls)} to ${Math.max(...run.calls)}`,
    'longest call, ms': Math.round(run.longestMs),
  };
}

async function capacity(processes, callers) {
  const fleet = { store: redis.url, limits: '1000000000/s', processes, callers, during };
  const { startMs, endMs, members } = await runFleet(fleet);
  const calls = members.reduce((sum, member) => sum + member.calls, 0);
  return {
    processes,
    'callers in each': callers,
    'calls/s': Math.round((calls * 1000) / (endMs - startMs)),
    failed: members.flatMap((member) => member.errors).length,
    'longest call, ms': Math.round(Math.max(...members.map((member) => member.longestMs))),
  };
}

try {
  console.log('16 processes with clocks up to 45 s apart, against a server with no tolerance');
  console.table({
    '100/s': await shareOfQuota(redis.url, 100, 8),
    '20/s, 0-20 ms each way to the store': await shareOfQuota(`redis://127.0.0.1:${relay.port}`, 20, 4),
  });
  console.log('One key, with a limit too high to reach');
  const rows = [];
  for (const callers of [1, 100]) {
    for (const processes of [1, 4, 16]) rows.push(await capacity(processes, callers));
  }
  console.table(rows);
} finally {
  await relay.close();
  await redis.stop();
}
