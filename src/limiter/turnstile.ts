import type { Call, Context } from './context.js';
import type { Gate } from './gate.js';

const MAX_INSIDE = 1024;

/**
 * Bounds how many new keys have their first call between their own gate and the shared one. A crawl that
 * queues 50,000 hosts at once would otherwise make 50,000 records before it sends anything.
 */
export class Turnstile {
  /** How many calls stand before it. */
  calls = 0;
  readonly #context: Context;
  readonly #inside = new Set<Gate>();
  readonly #outside = new Map<Gate, number>();
  #next = this.#outside.keys();

  constructor(context: Context) {
    this.#context = context;
  }

  /** Whether a new key's gate may ask the store for `call` now. If not, it is pumped when its turn comes. */
  admits(gate: Gate, call: Call): boolean {
    if (this.#inside.has(gate)) return true;
    // These must be judged at once.
    const urgent =
      call.priority > 0 || call.maxWaitMs < Infinity || this.#context.settings.maxQueue < Infinity;
    if (urgent || this.#inside.size < MAX_INSIDE) {
      this.#letIn(gate);
      return true;
    }
    if (this.#outside.size === 0) this.#next = this.#outside.keys();
    this.#outside.set(gate, (this.#outside.get(gate) ?? 0) + 1);
    this.calls++;
    this.#context.keyHolds();
    return false;
  }

  /** The gate's first call has gone on, or has to wait for its own key. */
  leave(gate: Gate): void {
    this.#takeFromOutside(gate);
    if (!this.#inside.delete(gate) || this.#context.closing.aborted) return;
    if (this.#outside.size === 0 || this.#inside.size >= MAX_INSIDE) return;
    // One iterator throughout: a new one would skip over every deleted entry again.
    const next = this.#next.next().value as Gate;
    this.#letIn(next);
    next.poke();
  }

  #letIn(gate: Gate): void {
    this.#takeFromOutside(gate);
    this.#inside.add(gate);
  }

  #takeFromOutside(gate: Gate): void {
    this.calls -= this.#outside.get(gate) ?? 0;
    this.#outside.delete(gate);
  }
}
