// What one process or thread does in the scenarios of scenarios.js.
import { setTimeout as sleep } from 'node:timers/promises';
import { createLimiter } from 'paceline';
import { blockFor, seededRandom, stallNowAndThen } from '../support/stalls.js';
import { machineNowMs } from '../support/strict-server.js';

/** Every stall between grant and use lengthens the gap, so at every call no safe limiter could pass 76%. */
const STALL_BEFORE_USE_CHANCE = 0.25;

let limiter;
let beforeUse = () => {};
const uses = [];

/** A call, timed by the caller's own clock. */
function use() {
  beforeUse();
  const atMs = machineNowMs();
  uses.push(atMs);
  return atMs;
}

export function open(options) {
  limiter = createLimiter({ ...options, maxPause: '1h' });
}

export function startStalling(maxStallMs, index) {
  stallNowAndThen(maxStallMs, seededRandom(index + 1));
  const random = seededRandom(-index - 1);
  beforeUse = () => random() < STALL_BEFORE_USE_CHANCE && blockFor(random() * maxStallMs);
}

export const callAtOnce = (calls) => Promise.all(Array.from({ length: calls }, () => limiter.run(use)));

/** What a limiter does that books a slot and sleeps until it. The slots are perfect, and no two are the same. */
export function reserveThenSleep({ calls, startMs, gapMs, processes }, index) {
  const slotMs = (call) => startMs + (call * processes + index) * gapMs;
  return Promise.all(
    Array.from({ length: calls }, (_, call) => sleep(slotMs(call) - machineNowMs()).then(use)),
  );
}

export async function callOnce(options) {
  const askedMs = machineNowMs();
  return { askedMs, atMs: await limiter.run(use, options) };
}

export function queue(calls) {
  for (let call = 0; call < calls; call++) limiter.run(use);
}

export const usesSoFar = () => uses;
export const hold = async () => void (await limiter.acquire());
export const pause = () => limiter.pause('10min');
export const resume = () => limiter.resume();

export async function untilWaiting(calls) {
  while ((await limiter.status()).waiting < calls) await sleep(50);
}

export async function fetchUnderRun(url, calls) {
  // Loads fetch, which on a busy machine can take longer than the margin.
  await fetch('data:,');
  await Promise.all(Array.from({ length: calls }, () => limiter.run(() => fetch(url))));
}
