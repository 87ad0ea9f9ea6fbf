// The one model of a stalling process, for tests and the benchmark. Stalls use no processor time.

const MAX_CALM_MS = 500;

/** Numbers from 0 up to 1, the same for the same seed. */
export function seededRandom(seed) {
  // Spreads neighbouring seeds, whose first numbers would otherwise be alike.
  let state = Math.imul(seed, 0x9e3779b1);
  return () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
}

export function blockFor(durationMs) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, durationMs);
}

/** From now on, the event loop runs for 0 to 500 ms and is blocked for 0 to `maxStallMs`, in turn. */
export function stallNowAndThen(maxStallMs, random) {
  setTimeout(() => {
    blockFor(random() * maxStallMs);
    stallNowAndThen(maxStallMs, random);
  }, random() * MAX_CALM_MS).unref();
}
