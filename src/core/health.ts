// What a batch makes of one server's answers: whether it is up, down for now, or not worth calling any more.
import type { Answer } from './answer.js';
import { statedWaitMs } from './pause.js';

/** So that a dead key costs few requests, only so many go before the first good answer, or this long. */
const OPENING = { calls: 16, ms: 1000 };
/** This many calls in a row that fail show an outage. One or two may just be bad items. */
const FAILING_CALLS = 3;
/** Calls that have failed while later ones succeeded are probably bad items, unless they are over this share of all. */
const BAD_ITEM_SHARE = 0.1;
const FIRST_PROBE_MS = 500;
const MAX_PROBE_MS = 15_000;
export const MAX_OUTAGE_MS = 600_000;
/** How long an outage may outlast the wait that the server stated. */
const OVERDUE_MS = MAX_OUTAGE_MS / 2;
/** This many answers in a row that waiting cannot cure stop the batch. More are needed once the key has worked. */
const FATAL_ANSWERS = { atFirst: 3, later: 10 };

/** One call's attempts at one server. */
export interface Trail {
  /** The numbers of its first and latest attempts, among all of the batch's. */
  first: number | undefined;
  latest: number;
  /** How many attempts the batch had sent when this call first met a fault. */
  sentAtFault?: number;
}

/** An attempt that did not succeed. */
interface Setback {
  /** Absent if it was never judged, as a redirect may not be. */
  answer?: Answer;
  trail: Trail;
}

interface Outage {
  /** The number of the attempt that showed it. */
  turn: number;
  giveUpAtMs: number;
  hasStatedEnd: boolean;
  gapMs: number;
  nextProbeMs: number;
}

export type StopReason = 'fatal' | 'outage';

export class Health {
  successes = 0;
  stopped: StopReason | undefined;
  /** One of many, as in a crawl, is not waited for unless it has been up. */
  readonly #isOneOfMany: boolean;
  #opening: { calls: number; untilMs: number | undefined } | undefined;
  #outage: Outage | undefined;
  #turns = 0;
  /** The number of the latest attempt that has succeeded. */
  #lastGood = 0;
  /** Those that were sent after it, by their numbers. */
  readonly #setbacks = new Map<number, Setback>();

  constructor(isOneOfMany: boolean, isHttp: boolean) {
    this.#isOneOfMany = isOneOfMany;
    this.#opening = isHttp ? { calls: 0, untilMs: undefined } : undefined;
  }

  get isDown(): boolean {
    return this.#outage !== undefined;
  }

  /** Whether its calls get a batch's patience. */
  get isWaitedFor(): boolean {
    return !this.#isOneOfMany || this.successes > 0;
  }

  /** When the next attempt may go. */
  get nextTurnMs(): number {
    if (this.#outage) return this.#outage.nextProbeMs;
    return this.#opening && this.#opening.calls >= OPENING.calls
      ? (this.#opening.untilMs as number)
      : -Infinity;
  }

  /** Attempts are numbered as they leave. A retry may wait long for its permit, and would break up a run of failures. */
  onSend(trail: Trail): void {
    if (trail.latest > this.#lastGood && !this.#setbacks.has(trail.latest))
      this.#setbacks.set(trail.latest, { trail });
    trail.latest = ++this.#turns;
    trail.first ??= trail.latest;
  }

  takeTurn(nowMs: number): void {
    if (this.#outage) {
      this.#outage.gapMs = Math.min(2 * this.#outage.gapMs, MAX_PROBE_MS);
      this.#outage.nextProbeMs = nowMs + this.#outage.gapMs;
    } else if (this.#opening) {
      this.#opening.calls++;
      this.#opening.untilMs ??= nowMs + OPENING.ms;
    }
  }

  onAnswer(answer: Answer, trail: Trail, nowMs: number): void {
    const turn = trail.latest;
    if (answer.kind === 'failed') trail.sentAtFault ??= this.#turns;
    if (answer.kind === 'failed' || answer.kind === 'throttled' || answer.isFatal) {
      if (turn > this.#lastGood) this.#setbacks.set(turn, { answer, trail });
    } else this.#onSuccess(turn);

    if (answer.isFatal) this.#onFatal(turn);
    else if (answer.kind === 'failed') this.#onFailure(answer, turn, nowMs);
    else {
      // A refusal for rate shows that the server is up too, but a slow answer from before the outage does not.
      this.#opening = undefined;
      if (this.#outage && turn > this.#outage.turn) this.#outage = undefined;
    }
  }

  #onSuccess(turn: number): void {
    this.successes++;
    this.#lastGood = Math.max(this.#lastGood, turn);
    for (const earlier of this.#setbacks.keys()) if (earlier < turn) this.#setbacks.delete(earlier);
  }

  #onFatal(turn: number): void {
    const most = this.successes > 0 ? FATAL_ANSWERS.later : FATAL_ANSWERS.atFirst;
    const fatal = this.#runAround(turn).filter(({ answer }) => answer?.isFatal);
    if (fatal.length >= most + this.#doubt) this.stopped ??= 'fatal';
  }

  #onFailure(answer: Answer, turn: number, nowMs: number): void {
    if (!this.#outage && !this.#showsOutage(turn)) return;
    this.#outage ??= {
      turn,
      giveUpAtMs: nowMs + MAX_OUTAGE_MS,
      hasStatedEnd: false,
      gapMs: FIRST_PROBE_MS,
      nextProbeMs: nowMs + FIRST_PROBE_MS,
    };
    // A long wait that the server states is sat out, but only once, since some state the same one for ever.
    const statedMs = statedWaitMs(answer) ?? 0;
    if (statedMs > OVERDUE_MS && !this.#outage.hasStatedEnd)
      Object.assign(this.#outage, { giveUpAtMs: nowMs + statedMs + OVERDUE_MS, hasStatedEnd: true });
    if (nowMs > this.#outage.giveUpAtMs) this.stopped ??= 'outage';
  }

  #showsOutage(turn: number): boolean {
    if (!this.isWaitedFor) return false;
    const faults = this.#runAround(turn).filter(({ answer }) => answer?.kind === 'failed');
    const calls = [...new Set(faults.map(({ trail }) => trail))];
    const least = FAILING_CALLS + this.#doubt;
    if (calls.length >= least + BAD_ITEM_SHARE * this.successes) return true;
    // An outage also ends the slow calls that good ones have overtaken. Alone, those may be bad items that fail slowly.
    const hasNewCall = calls.some(({ first = 0 }) => first > this.#lastGood);
    return hasNewCall && calls.filter(({ sentAtFault = 0 }) => sentAtFault >= this.#lastGood).length >= least;
  }

  /**
   * The setbacks in a row that `turn` is one of, in the order of sending. The order of the answers would mislead, as
   * bad ones often come much sooner than good ones.
   */
  #runAround(turn: number): Setback[] {
    let at = turn;
    while (this.#setbacks.has(at - 1)) at--;
    const run: Setback[] = [];
    for (; this.#setbacks.has(at); at++) run.push(this.#setbacks.get(at) as Setback);
    return run;
  }

  /** How much longer a run has to be while other attempts may yet succeed. Among more, longer runs come by chance. */
  get #doubt(): number {
    const outstanding = this.#turns - this.#lastGood - this.#setbacks.size;
    return Math.ceil(Math.log2(1 + outstanding) / 2);
  }
}
