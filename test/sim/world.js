/** More than any scenario needs: something spins. */
const MAX_EVENTS = 100_000;
const MAX_STEPS_PER_EVENT = 50_000;

/** True time, and all that is going to happen in it. */
export class World {
  nowMs = 0;
  /** Whether faults are still being injected. */
  stormy = true;
  violations = [];
  /** Latest first. There are few at a time, so a sorted list is quick. */
  #events = [];
  #eventsRun = 0;
  #steps = 0;

  constructor(random, trace) {
    this.random = random;
    this.trace = trace;
  }

  /** Returns a function that cancels. */
  at(atMs, run) {
    const event = { atMs: Math.max(atMs, this.nowMs), run };
    const events = this.#events;
    let i = events.length;
    for (; i > 0 && events[i - 1].atMs <= event.atMs; i--) events[i] = events[i - 1];
    events[i] = event;
    return () => {
      event.run = undefined;
    };
  }

  /** A fault of this probability happens now. */
  strikes(probability) {
    return this.stormy && this.random.chance(probability);
  }

  /** Called at each reading of a clock, to break out of a loop that never lets time pass. */
  countStep() {
    if (++this.#steps < MAX_STEPS_PER_EVENT) return;
    this.#steps = 0;
    const error = new Error(`An endless loop at ${this.nowMs}.`);
    this.fail('spin', error.stack);
    throw error;
  }

  fail(check, message) {
    this.violations.push({ check, message });
  }

  /** Runs events until `untilMs`, or until `isDone`. Promises and ticks run out between one and the next. */
  run(untilMs, isDone) {
    return new Promise((resolve) => {
      const step = () => {
        if (this.violations.length > 0 || isDone?.()) return resolve();
        const events = this.#events;
        while (events.length > 0 && !events.at(-1).run) events.pop();
        if (events.length === 0 || events.at(-1).atMs > untilMs) {
          this.nowMs = Math.max(this.nowMs, untilMs);
          return resolve();
        }
        const { atMs, run } = events.pop();
        this.nowMs = atMs;
        this.#steps = 0;
        if (++this.#eventsRun > MAX_EVENTS) this.fail('spin', `Still busy at ${atMs}.`);
        try {
          run();
        } catch (error) {
          this.fail('errors', error.stack);
        }
        setImmediate(step);
      };
      setImmediate(step);
    });
  }
}
