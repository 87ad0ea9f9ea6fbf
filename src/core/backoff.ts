import { checkFunction, checkNumber, checkOptions } from './errors.js';

export const DEFAULT_BASE_MS = 250;
export const DEFAULT_CAP_MS = 30_000;

export interface BackoffOptions {
  /** Default 250. */
  baseMs?: number | undefined;
  /** Default 30,000. */
  capMs?: number | undefined;
  /** Uniform in [0, 1). Default `Math.random`. */
  random?: (() => number) | undefined;
}

/** Decorrelated jitter: clients that failed together do not come back together. */
export class Backoff {
  readonly #baseMs: number;
  readonly #capMs: number;
  readonly #random: () => number;
  #previousMs: number;

  constructor(options: BackoffOptions = {}) {
    checkOptions('Backoff', options, ['baseMs', 'capMs', 'random']);
    const { baseMs = DEFAULT_BASE_MS, capMs = DEFAULT_CAP_MS, random = () => Math.random() } = options;
    checkFunction('random', random);
    this.#baseMs = Math.ceil(checkNumber('baseMs', baseMs, 'a number, 0 or more', (n) => n >= 0));
    this.#capMs = Math.floor(checkNumber('capMs', capMs, 'a number, 0 or more', (n) => n >= 0));
    this.#random = random;
    this.#previousMs = this.#baseMs;
  }

  /** A whole number of ms, uniform in [base, min(previous × 3, cap)], both ends included. */
  nextDelay(): number {
    const highMs = Math.max(this.#baseMs, Math.min(this.#previousMs * 3, this.#capMs));
    const choices = highMs - this.#baseMs + 1;
    this.#previousMs = Math.min(highMs, this.#baseMs + Math.floor(this.#random() * choices));
    return this.#previousMs;
  }

  /** Call after a success. */
  reset(): void {
    this.#previousMs = this.#baseMs;
  }
}
