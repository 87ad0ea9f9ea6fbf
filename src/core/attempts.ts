// How often a call is tried, and whether its failures are its own or everyone's.
import type { Answer } from './answer.js';
import { MAX_PAUSE_MS } from './patience.js';
import { MAX_SERVER_WAIT_MS, pausesAll, statedWaitMs } from './pause.js';

const MAX_ATTEMPTS = 10;
/** For faults other than refusals, outside a batch. */
const FAULT_RETRIES = 3;
/** A call that keeps being refused alone lets one in so many of its turns pass. */
const SKIP_EVERY = 3;

/** What a scope had heard when a call was granted. */
export interface Tally {
  successes: number;
  refusals: number;
}

export interface AttemptLimits {
  /** The user's hard cap. */
  retries: number | undefined;
  maxPauseMs: number;
}

/**
 * Where an attempt failed.
 * - `single`: outside a batch, or where the batch has no opinion.
 * - `unproven`: at one of a batch's many servers, which has never answered well. It gets a single call's patience.
 * - `batch`: at a server that is up, so the item may be bad.
 * - `outage`: at a server that is down.
 */
export type Blame = 'single' | 'unproven' | 'batch' | 'outage';

/** One call's attempts so far. */
export class Attempts {
  failures = 0;
  readonly #limits: AttemptLimits;
  #used = 0;
  #faults = 0;
  #tally: Tally | undefined;
  #sentAtMs = 0;
  /** The times between its last three attempts. */
  #gapsMs: [number, number] = [0, 0];
  /** Since its last attempt: any call has succeeded, and at least as many as were refused. */
  #hasProgress = false;
  #othersGetThrough = false;
  /** How often in a row it has been told to wait although most others got through in between. */
  #passedOver = 0;
  #isAlone = false;
  /** When it was first refused since its scope last had a success. */
  #stalledSinceMs: number | undefined;
  #longWaitEndMs: number | undefined;

  constructor(limits: AttemptLimits) {
    this.#limits = limits;
  }

  /**
   * An attempt leaves. Returns whether a wait in its answer would be for this call alone: most others get through, and
   * it has been refused twice, or is the only one that has been. Pausing all for it would then only hold up the rest.
   */
  begin(tally: Tally, nowMs: number): boolean {
    const last = this.#tally ?? tally;
    const wasRefused = this.#stalledSinceMs !== undefined;
    const successes = tally.successes - last.successes;
    // The record does not count a refusal for this call alone.
    const refusals = tally.refusals - last.refusals + (this.#isAlone && wasRefused ? 1 : 0);
    this.#tally = tally;
    this.#gapsMs = [this.#gapsMs[1], nowMs - this.#sentAtMs];
    this.#sentAtMs = nowMs;
    this.#hasProgress = successes !== 0;
    this.#othersGetThrough = this.#hasProgress && successes >= refusals;
    this.#isAlone = false;
    if (!this.#hasProgress) return false;
    const isPassedOver = wasRefused && this.#othersGetThrough;
    this.#stalledSinceMs = undefined;
    this.#passedOver = isPassedOver ? this.#passedOver + 1 : 0;
    this.#isAlone = this.#passedOver > 1 || (isPassedOver && refusals === 1);
    return this.#isAlone;
  }

  /**
   * The least sleep after a refusal for this call alone. A pace that is a little too quick has every nth call refused,
   * and a retry can fall on that turn each time. If it lets one pass, another call is refused, which corrects the pace.
   */
  get skipMs(): number {
    return this.#isAlone && this.#passedOver % SKIP_EVERY === 0 ? Math.min(...this.#gapsMs) : 0;
  }

  /** The attempt has failed, and could be made again. Returns whether it may. */
  mayRetry(answer: Answer, blame: Blame, nowMs: number): boolean {
    const { retries, maxPauseMs } = this.#limits;
    this.failures++;
    if (pausesAll(answer)) this.#stalledSinceMs ??= nowMs;
    if (this.#isInLongWait(answer, nowMs)) return this.#used < (retries ?? MAX_ATTEMPTS);
    if (retries !== undefined) return this.#used++ < retries;
    if (answer.kind === 'throttled') {
      const stalledMs = this.#sentAtMs - (this.#stalledSinceMs as number);
      if (stalledMs > (blame === 'unproven' ? MAX_PAUSE_MS : maxPauseMs)) return false;
      // A patient call is not to blame while few get through, as under an hourly limit that states no wait.
      const isPatient = maxPauseMs === Infinity && blame !== 'unproven';
      if (isPatient && !this.#othersGetThrough && stalledMs <= MAX_SERVER_WAIT_MS) return true;
    } else if (blame === 'outage') return true;
    else if (blame !== 'batch' && this.#faults++ >= FAULT_RETRIES) return false;
    return ++this.#used < MAX_ATTEMPTS;
  }

  /** A wait above the cap is sat out in parts. Asking again uses up no retry, until the time that was stated has come. */
  #isInLongWait(answer: Answer, nowMs: number): boolean {
    const waitMs = statedWaitMs(answer) ?? 0;
    if (waitMs <= MAX_SERVER_WAIT_MS || this.#hasProgress) return false;
    const isOverdue = this.#sentAtMs >= (this.#longWaitEndMs ?? Infinity);
    if (isOverdue || this.#longWaitEndMs === undefined) this.#longWaitEndMs = nowMs + waitMs;
    return !isOverdue;
  }
}

/** `answer`, as one that pauses nobody. */
export function forCallAlone(answer: Answer): Answer {
  return pausesAll(answer) ? { ...answer, kind: 'rejected', waitMs: undefined } : answer;
}
