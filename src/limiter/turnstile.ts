import { onAbort } from './abort.js';
import type { Call, Context } from './context.js';
import { inNextTurn } from './runtime.js';

const MAX_INSIDE = 256;

/**
 * Bounds how many calls are between their key's gate and the shared one. A crawl that queues 50,000 hosts
 * at once would otherwise make 50,000 gates and records before it sends anything.
 */
export class Turnstile {
  /** How many calls stand before it. */
  waiting = 0;
  readonly #context: Context;
  #inside = 0;
  /** Each lets one call in, unless an abort has done so. `#next` is the first that has not been called. */
  #line: (() => void)[] = [];
  #next = 0;
  #refilling = false;

  constructor(context: Context) {
    this.#context = context;
  }

  /** Returns a promise if the call has to wait. Either way it must `leave` afterwards. */
  enter({ signal, priority, maxWaitMs, again }: Call): Promise<void> | undefined {
    // These must be judged at once.
    const urgent =
      again || priority > 0 || maxWaitMs < Infinity || this.#context.settings.maxQueue < Infinity;
    if (urgent || (this.#inside < MAX_INSIDE && this.waiting === 0)) {
      this.#inside++;
      return undefined;
    }
    this.waiting++;
    this.#context.keyHolds();
    return new Promise((resolve) => {
      let outside = true;
      const letIn = (): void => {
        if (!outside) return;
        outside = false;
        stopWatching?.();
        this.waiting--;
        this.#inside++;
        resolve();
      };
      const stopWatching = signal && onAbort(signal, letIn);
      this.#line.push(letIn);
    });
  }

  /** A call has its permit or its refusal, or has to wait for its own key. */
  leave(): void {
    this.#inside--;
    if (this.#line.length === 0 || this.#refilling) return;
    this.#refilling = true;
    // Making a key's record is not urgent, and would delay the calls that are taking over freed slots.
    inNextTurn(this.#context.clock, () => this.#refill());
  }

  #refill(): void {
    this.#refilling = false;
    while (this.#inside < MAX_INSIDE && this.#next < this.#line.length) this.#line[this.#next++]?.();
    if (this.#next > this.#line.length / 2) {
      this.#line = this.#line.slice(this.#next);
      this.#next = 0;
    }
  }

  /** Lets all in, so that a store that is down refuses them together and not a few at a time. */
  open(): void {
    for (const letIn of this.#line.splice(this.#next)) letIn();
  }
}
