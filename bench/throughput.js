// Calls per second under a limit that never binds.
import { randomUUID } from 'node:crypto';
import { callAlone } from '../test/support/crew.js';
import { CONTESTANTS } from './contestants.js';
import { inRounds } from './tools.js';

const WARM_UP_MS = 1000;
const MEASURE_MS = 500;
const NOOPS = { sync: () => {}, async: async () => {} };
export const NOOP_KINDS = Object.keys(NOOPS);

async function callFor(durationMs, call, callers) {
  const startMs = performance.now();
  let calls = 0;
  let nextLook = 0;
  let running = true;
  async function caller() {
    while (running) {
      await call();
      // Reading the clock costs as much as the fastest calls, so it is read ever more rarely.
      if (++calls < nextLook) continue;
      nextLook = calls * 1.01;
      running = performance.now() - startMs < durationMs;
    }
  }
  await Promise.all(Array.from({ length: callers }, caller));
  // Work that a limiter has put off to the next turn of the event loop counts too.
  await new Promise(setImmediate);
  return (calls * 1000) / (performance.now() - startMs);
}

/** Measures one contestant in this process. */
export async function callsPerSecond({ contestant, noop, callers, durationMs = MEASURE_MS, ...place }) {
  const settings = { ...place, name: randomUUID(), limit: 1e9, windowMs: 1000, neverBinds: true };
  const call = (await CONTESTANTS[contestant](settings))(NOOPS[noop]);
  await callFor(WARM_UP_MS, call, callers);
  return { perSecond: await callFor(durationMs, call, callers) };
}

/** Measures each `{ contestant, callers }` with each kind of function, every time in a fresh process. */
export function race(entries, place) {
  const cases = entries.flatMap((entry) => NOOP_KINDS.map((noop) => ({ ...entry, noop })));
  return inRounds(3, cases, (each) => callAlone(import.meta.url, 'callsPerSecond', { ...each, ...place }));
}
