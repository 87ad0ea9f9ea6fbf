import { createLimiter, memoryStore } from '../../src/index.js';
import { ManualClock } from '../../src/testing/index.js';

/**
 * Limiters on one manual clock and one memory store, as if they were processes. The margin and the jitter
 * are off unless the options name them.
 */
export function manualWorld({ clock = new ManualClock(), store = memoryStore({ clock }) } = {}) {
  const events = [];
  const limiter = (options) =>
    createLimiter({
      name: 'api',
      store,
      clock,
      margin: 0,
      random: () => 0.5,
      onEvent: (e) => events.push(e),
      ...options,
    });

  /** Submits `count` calls. The array that it returns gains each call's time as it leaves. */
  function submit(target, count, options) {
    const times = [];
    for (let i = 0; i < count; i++) target.run(() => times.push(clock.now()), options);
    return times;
  }

  /** An object that gains `atMs`, and `value` or `error`, when the promise settles. */
  function watch(promise) {
    const outcome = {};
    promise.then(
      (value) => Object.assign(outcome, { value, atMs: clock.now() }),
      (error) => Object.assign(outcome, { error, atMs: clock.now() }),
    );
    return outcome;
  }

  const sleep = (ms) => new Promise((resolve) => clock.after(ms, resolve));
  return { clock, store, events, limiter, submit, watch, sleep };
}

/** `[value, count]` pairs, spelled out. */
export function repeated(...pairs) {
  return pairs.flatMap(([value, count]) => Array(count).fill(value));
}
