import type { Clock } from '../core/clock.js';
import { parseDuration } from '../core/duration.js';

interface Timer {
  atMs: number;
  wake: () => void;
}

// Captured now, so that `advance` still works after a test has installed fake timers.
const nextTask: (run: () => void) => unknown = globalThis.setImmediate ?? globalThis.setTimeout;

/** A clock that moves only when told to. Pass it to `createLimiter` as `clock`. */
export class ManualClock implements Clock {
  #nowMs: number;
  readonly #timers = new Set<Timer>();

  constructor(startMs = 0) {
    this.#nowMs = startMs;
  }

  /** How many timers are set. */
  get pending(): number {
    return this.#timers.size;
  }

  now(): number {
    return this.#nowMs;
  }

  after(delayMs: number, wake: () => void): () => void {
    const timer = { atMs: this.#nowMs + Math.max(0, delayMs), wake };
    this.#timers.add(timer);
    return () => void this.#timers.delete(timer);
  }

  /** Moves time forward. Each timer fires at its own time, and promises settle before the next one. */
  async advance(duration: number | string): Promise<void> {
    const endMs = this.#nowMs + parseDuration('duration', duration);
    for (;;) {
      await new Promise<void>((resolve) => nextTask(resolve));
      const timer = this.#firstDueBy(Math.max(endMs, this.#nowMs));
      if (!timer) break;
      this.#timers.delete(timer);
      this.#nowMs = Math.max(this.#nowMs, timer.atMs);
      timer.wake();
    }
    this.#nowMs = Math.max(this.#nowMs, endMs);
  }

  /** Moves time forward with no timer firing, as a blocked event loop does. They fire at the next `advance`. */
  stall(duration: number | string): void {
    this.#nowMs += parseDuration('duration', duration);
  }

  #firstDueBy(endMs: number): Timer | undefined {
    let first: Timer | undefined;
    for (const timer of this.#timers) {
      if (timer.atMs <= endMs && (!first || timer.atMs < first.atMs)) first = timer;
    }
    return first;
  }
}
