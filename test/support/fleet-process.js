// One member of a fleet: see fleet.js. It finds its store in PACELINE_STORE.
import { once } from 'node:events';
import './skew-clock.js';
import { createLimiter, wrapFetch } from 'paceline';

const { name, limits, callers, url } = JSON.parse(process.argv[2]);
const limiter = createLimiter({ name, limits, retry: false, onEvent() {} });
const paced = wrapFetch(limiter);
const call = url ? async () => (await paced(url)).arrayBuffer() : () => limiter.run(() => {});
const result = { calls: 0, errors: [], longestMs: 0 };
let running = true;

async function caller() {
  while (running) {
    const startMs = performance.now();
    try {
      await call();
      if (running) result.calls++;
    } catch (error) {
      result.errors.push(String(error));
    }
    result.longestMs = Math.max(result.longestMs, performance.now() - startMs);
  }
}

// Loads ioredis and fetch, which takes long when many processes share few processors.
await limiter.status();
await fetch('data:,');
process.once('disconnect', () => process.exit());
process.send('ready');
await once(process, 'message');
process.once('message', () => {
  running = false;
});
await Promise.all(Array.from({ length: callers }, caller));
await limiter.close();
process.send(result, () => process.disconnect());
