/**
 * Bounds on how far another clock is ahead of a local, monotonic one, so that the other can be told
 * without asking it. Each sample tightens the bounds, and the time since widens them.
 */
export class ClockOffset {
  readonly #drift: number;
  #lowMs = -Infinity;
  #highMs = Infinity;
  #sampledAtMs = 0;

  /** `drift` is the most that the clocks' rates may differ: 1e-4 is 0.1 ms a second. */
  constructor(drift: number) {
    this.#drift = drift;
  }

  /**
   * At some moment between the local times `beforeMs` and `afterMs`, the other clock stood between
   * `otherMs` and `otherMs + resolutionMs`. A sample that contradicts the bounds means that a clock was
   * stepped or stopped: it replaces them, and the result is false.
   */
  sample(beforeMs: number, afterMs: number, otherMs: number, resolutionMs = 0): boolean {
    const sinceMs = this.#driftMs(afterMs);
    const duringMs = (afterMs - beforeMs) * this.#drift;
    const lowMs = otherMs - afterMs - duringMs;
    const highMs = otherMs + resolutionMs - beforeMs + duringMs;
    const bothLowMs = Math.max(lowMs, this.#lowMs - sinceMs);
    const bothHighMs = Math.min(highMs, this.#highMs + sinceMs);
    const agrees = bothLowMs <= bothHighMs;
    this.#lowMs = agrees ? bothLowMs : lowMs;
    this.#highMs = agrees ? bothHighMs : highMs;
    this.#sampledAtMs = afterMs;
    return agrees;
  }

  /** The least that the other clock can show at a local time; -Infinity before the first sample. */
  earliest(localMs: number): number {
    return localMs + this.#lowMs - this.#driftMs(localMs);
  }

  /** The most that the other clock can show at a local time; Infinity before the first sample. */
  latest(localMs: number): number {
    return localMs + this.#highMs + this.#driftMs(localMs);
  }

  #driftMs(localMs: number): number {
    return Math.abs(localMs - this.#sampledAtMs) * this.#drift;
  }
}
