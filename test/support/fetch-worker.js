// The process behind `runFetchers`. It prints "ready", starts on a line of input, and prints its results.
import { once } from 'node:events';
import { createLimiter, wrapFetch } from 'paceline';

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

let state = seed;
function random() {
  state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
  return state / 2 ** 32;
}

/** Blocks the event loop for up to `stallMs` at a time, at any step of a call, without using the processor. */
function stallNowAndThen() {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, random() * stallMs);
  setTimeout(stallNowAndThen, random() * 500).unref();
}

await (await fetch('data:,')).text();
console.log('ready');
await once(process.stdin, 'data');
process.stdin.destroy();
if (stallMs > 0) setTimeout(stallNowAndThen, random() * 100).unref();
const statuses = firstAlone ? [await call(0)] : [];
statuses.push(
  ...(await Promise.all(
    Array.from({ length: calls - statuses.length }, (_, i) => call(statuses.length + i)),
  )),
);
await limiter.close();
console.log(JSON.stringify({ statuses, events }));
