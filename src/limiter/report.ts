import { type Conceal, hiddenValue } from '../core/about.js';
import type { Answer } from '../core/answer.js';
import type { Blocker } from '../core/blocker.js';
import { type Amounts, addAmounts } from '../core/cost.js';
import { BatchStopped, RateLimited, RetryBudgetExhausted, StoreUnavailable } from '../core/errors.js';
import { statedWaitMs } from '../core/pause.js';
import { PATH, ROUTE, type Tags } from '../core/tags.js';
import type { Events } from './events.js';
import { captureContext, type InContext, inAnyContext } from './support/async-context.js';
import { onCollected } from './support/collection.js';
import type { CallEvent, CallOutcome, GiveUpReason } from './types.js';

/** Why the limiter would not send a call, or its retry. */
export type Rejection = RateLimited | RetryBudgetExhausted | BatchStopped | StoreUnavailable;

export function isRejection(error: unknown): error is Rejection {
  return [RateLimited, RetryBudgetExhausted, BatchStopped, StoreUnavailable].some(
    (type) => error instanceof type,
  );
}

const REASONS = {
  RetryBudgetExhausted: 'budget',
  BatchStopped: 'stopped',
  StoreUnavailable: 'store',
} as const;

const reasonOf = (rejection: Rejection): GiveUpReason =>
  rejection instanceof RateLimited ? rejection.reason : REASONS[rejection.name];

const causeOf = (answer: Answer): string => answer.cause ?? 'retryIf';

export interface Audience {
  readonly events: Events;
  readonly conceal: Conceal;
}

interface Reported {
  readonly tags: Tags;
  readonly signal: AbortSignal | undefined;
}

/** An attempt's reservation in one of its scopes. They all count the same. */
interface Charge {
  readonly used: Readonly<Amounts> | undefined;
}

type OwnFields<Event> = Event extends unknown ? Omit<Event, 'id' | 'tags'> : never;

let lastId = 0;

/**
 * Follows one call from its start to its `done`, and builds its events. Only a call that is listened to has one.
 * It is told the time, so that the clock is read alike with and without it, as the simulator's comparison needs.
 */
export class CallReport {
  /** Its last `wait` has had no `grant` yet. */
  isWaiting = false;
  readonly #id = ++lastId;
  readonly #audience: Audience;
  #inContext = captureContext();
  /** Dropped at the end: its listeners may hold a response that has to be collected. */
  #signal: AbortSignal | undefined;
  #tags: Tags;
  #shownTags: Readonly<Record<string, string>> | undefined;
  #waitingSinceMs: number | undefined;
  #waitedMs = 0;
  readonly #attempts: { reserved: Readonly<Amounts>; charge: Charge }[] = [];
  #answer: Answer | undefined;
  /** Unless it is set, the last answer decides. */
  #outcome: CallOutcome | undefined;
  #reason: GiveUpReason | undefined;
  #hasPermit = false;
  #state: 'running' | 'ended' | 'done' = 'running';
  #isHeld = false;
  #stopWatchingPermit: (() => void) | undefined;

  constructor(audience: Audience, { tags, signal }: Reported) {
    this.#audience = audience;
    this.#tags = tags;
    this.#signal = signal;
  }

  // What it is told.

  /** An attempt has the tags of its own request. */
  setTags(tags: Tags): void {
    this.#tags = tags;
    this.#shownTags = undefined;
  }

  onWaitStart(nowMs: number): void {
    this.#waitingSinceMs ??= nowMs;
  }

  onWaitEnd(nowMs: number): void {
    this.#waitedMs += Math.max(0, nowMs - (this.#waitingSinceMs ?? nowMs));
    this.#waitingSinceMs = undefined;
  }

  onPermit(reserved: Readonly<Amounts>, charge: Charge, nowMs: number): void {
    this.onWaitEnd(nowMs);
    this.#attempts.push({ reserved, charge });
    this.#answer = undefined;
    this.#hasPermit = true;
  }

  onAnswer(answer: Answer): void {
    this.#answer = answer;
  }

  /** A response that was delivered has broken off. */
  onCutShort(outcome: 'failed' | 'aborted'): void {
    this.#outcome ??= outcome;
  }

  /** A permit that is watched gives back the call's async context. */
  onRelease(inContext = this.#inContext): void {
    this.#inContext = inContext;
    this.#hasPermit = false;
    this.#finish();
  }

  /** Puts `done` off until the function that this returns is called. */
  hold(): () => void {
    this.#isHeld = true;
    return () => {
      this.#isHeld = false;
      this.#finish();
    };
  }

  /** The caller has its result. `done` follows once the permit is released, which for a stream is later. */
  end(): void {
    if (this.#state !== 'running') return;
    this.#state = 'ended';
    this.#signal = undefined;
    this.#finish();
  }

  /**
   * A caller of `acquire` need not release its permit, and then the call is done once the permit has been collected.
   * Returns the call's async context for the permit to keep: it may hold the permit, and this report outlives that.
   */
  watch(permit: object): InContext {
    const inContext = this.#inContext;
    this.#inContext = inAnyContext;
    this.#stopWatchingPermit = onCollected(permit, this.#audience.events.owner, () => this.onRelease());
    return inContext;
  }

  /** Ends a call whose caller gets `error`. */
  fail(error: unknown): void {
    const isRejected = this.#attempts.length === 0 && isRejection(error);
    if (isRejected) this.#reason = reasonOf(error);
    this.#outcome = isRejected ? 'rejected' : this.#signal?.aborted ? 'aborted' : 'failed';
    this.end();
  }

  // Its events.

  wait({ reason, limit, untilMs }: Blocker, nowMs: number): void {
    this.isWaiting = true;
    this.#emit({ type: 'wait', reason, limit, waitMs: Math.max(0, Math.ceil(untilMs - nowMs)) });
  }

  grant(waitedMs: number): void {
    this.isWaiting = false;
    this.#emit({ type: 'grant', waitedMs: Math.floor(waitedMs) });
  }

  pause(waitMs: number, answer: Answer): void {
    this.#emit({ type: 'pause', waitMs, cause: causeOf(answer) });
  }

  retry(attempt: number, delayMs: number, answer: Answer): void {
    this.#emit({ type: 'retry', attempt, delayMs: Math.ceil(delayMs), cause: causeOf(answer) });
  }

  /** With no `rejection`, the call has used up its retries. */
  giveUp(attempts: number, answer: Answer, rejection: Rejection | undefined): void {
    this.#reason = rejection ? reasonOf(rejection) : 'retries';
    const retryAfter = rejection instanceof RateLimited ? rejection.retryAfter : statedWaitMs(answer);
    this.#emit({ type: 'give-up', reason: this.#reason, attempts, retryAfter });
  }

  #finish(): void {
    if (this.#state !== 'ended' || this.#hasPermit || this.#isHeld) return;
    this.#state = 'done';
    this.#stopWatchingPermit?.();
    const reserved: Amounts = {};
    const used: Amounts = {};
    for (const attempt of this.#attempts) {
      addAmounts(reserved, attempt.reserved, 1);
      addAmounts(used, attempt.charge.used ?? attempt.reserved, attempt.charge.used ? 1 : 0);
    }
    this.#emit({
      type: 'done',
      outcome: this.#outcome ?? (!this.#answer || this.#answer.kind === 'ok' ? 'ok' : 'failed'),
      reason: this.#reason,
      waitedMs: Math.floor(this.#waitedMs),
      attempts: this.#attempts.length,
      reserved,
      used,
    });
  }

  #emit(fields: OwnFields<CallEvent>): void {
    const { events, conceal } = this.#audience;
    this.#shownTags ??= showTags(this.#tags, conceal);
    const event = { ...fields, id: this.#id, tags: this.#shownTags };
    this.#inContext(() => events.emit(event));
  }
}

/** As `status` shows them. Frozen, since a call's events share them. */
function showTags(tags: Tags, conceal: Conceal): Readonly<Record<string, string>> {
  const shown = [...tags]
    .filter(([name]) => name !== PATH && name !== ROUTE)
    .map(([name, { value, secret }]) => [name, secret ? hiddenValue(value, conceal) : value]);
  return Object.freeze(Object.fromEntries(shown));
}
