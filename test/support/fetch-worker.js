// The process behind `runFetchers`. It prints "ready", starts on a line of input, and prints its results.
import { once } from 'node:events';
import { createLimiter, wrapFetch } from 'paceline';
import { seededRandom, stallNowAndThen } from './stalls.js';

const {
  url,
  calls,
  limiter: options,
  init,
  stallMs = 0,
  firstAlone = false,
  seed,
} = JSON.parse(process.argv[2]);
const events = [];
const limiter = createLimiter({ ...options, onEvent: (event) => events.push(event) });
const limited = wrapFetch(limiter);

async function call(index) {
  try {
    const response = await limited(`${url}/${seed}/${index}`, init);
    await response.arrayBuffer();
    return response.status;
  } catch (error) {
    return error.name;
  }
}

await (await fetch('data:,')).text();
console.log('ready');
await once(process.stdin, 'data');
process.stdin.destroy();
if (stallMs > 0) stallNowAndThen(stallMs, seededRandom(seed));
const statuses = firstAlone ? [await call(0)] : [];
statuses.push(
  ...(await Promise.all(
    Array.from({ length: calls - statuses.length }, (_, i) => call(statuses.length + i)),
  )),
);
await limiter.close();
console.log(JSON.stringify({ statuses, events }));
