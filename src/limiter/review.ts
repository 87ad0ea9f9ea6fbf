import { holdFor } from '../core/admission.js';
import { causeOf } from '../core/describe.js';
import { formatDuration } from '../core/duration.js';
import { explainWait, RateLimited } from '../core/errors.js';
import type { Demand, Hold } from '../core/hold.js';
import { demandInLine, type Waiting } from '../core/line.js';
import { isDeadlocked } from '../core/members.js';
import type { Context } from './context.js';
import { deadlineOf, type Queue, type Waiter } from './queue.js';
import type { View } from './seat.js';
import { demandOf } from './serve.js';

function subject({ settings }: Context): string {
  return settings.name === undefined ? 'the limiter' : `"${settings.name}"`;
}

export function closedError(context: Context): RateLimited {
  const message = `The call was not sent: ${subject(context)} is closed. Close it after its last call.`;
  return new RateLimited(message, { reason: 'closed', retryAfter: 0 });
}

/** The error for a wait that is longer than `bound` allows. */
export function tooLongError(
  context: Context,
  { reason, limit }: Pick<Hold, 'reason' | 'limit'>,
  waitMs: number,
  bound: 'maxWait' | 'maxPause',
): RateLimited {
  const retryAfter = Math.max(0, Math.ceil(waitMs));
  const when = retryAfter > 0 ? `Try again in ${formatDuration(retryAfter)}` : 'Try again later';
  const message = `The call was not sent: in ${subject(context)}, ${explainWait(reason, limit)}. ${when}, or raise ${bound}.`;
  return new RateLimited(message, { reason, retryAfter, limit });
}

/** After an update that left calls waiting: refuses those that should not wait, and announces the rest. */
export class Review {
  readonly #context: Context;
  readonly #queue: Queue;
  readonly #view: View;
  /** The calls of other processes that go before this one's next. */
  readonly #line: Demand;

  constructor(context: Context, queue: Queue, view: View) {
    this.#context = context;
    this.#queue = queue;
    this.#view = view;
    this.#line = demandInLine(view.record, view.member as Waiting, view.nowMs);
  }

  get callsAhead(): number {
    return this.#line.callsAhead;
  }

  run(hold: Hold, isKey: boolean): void {
    const queue = this.#queue;
    const { record, member } = this.#view;
    if (isDeadlocked(record, member)) {
      const message =
        `The call would wait forever for a slot of ${subject(this.#context)} that the "paceline run" around it holds. ` +
        'Remove one of the two, or give them different names.';
      queue.refuseEach(() => new RateLimited(message, { reason: 'deadlock', retryAfter: 0 }));
      return;
    }
    // A call that is refused stands in nobody's way, so the head is judged first, until one stays.
    let headHold: Hold | undefined = hold;
    while (queue.first && headHold && this.#refuse(queue.first, headHold)) {
      headHold = queue.first && this.#holdOf(queue.first, this.#line);
    }
    if (!headHold) return;
    while (queue.mostUrgent?.state === 'held' && this.#refuse(queue.mostUrgent, headHold));
    if (
      queue.impatient > 0 &&
      headHold.serverUntilMs - this.#view.nowMs > this.#context.settings.maxPauseMs
    ) {
      queue.refuseEach((waiter) => this.#errorFor(waiter, headHold));
    }
    for (const waiter of queue.takeNewcomers())
      if (waiter.state === 'new') this.#admitToWait(waiter, headHold, isKey);
  }

  #admitToWait(waiter: Waiter, headHold: Hold, isKey: boolean): void {
    const context = this.#context;
    const { onEvent, maxQueue } = context.settings;
    const hold = onEvent || deadlineOf(waiter) < Infinity ? (this.#estimate(waiter) ?? headHold) : headHold;
    if (this.#refuse(waiter, hold)) return;
    const waitMs = Math.max(0, Math.ceil(hold.untilMs - this.#view.nowMs));
    if (context.held >= maxQueue) {
      const message = `The call was not sent: ${maxQueue} calls already wait in ${subject(context)}. Send fewer at once, or raise maxQueue.`;
      this.#queue.refuse(waiter, new RateLimited(message, { reason: 'queue-full', retryAfter: waitMs }));
      return;
    }
    this.#queue.hold(waiter);
    if (isKey) {
      context.keyHolds();
      waiter.call.onHeldByKey?.();
    }
    if (onEvent)
      context.emit({ type: 'wait', reason: this.#cause(waiter, hold).reason, limit: hold.limit, waitMs });
  }

  /** The least wait of a newcomer, behind this process's own calls too. */
  #estimate(waiter: Waiter): Hold | undefined {
    const ahead = { ...this.#line.ahead };
    const callsAhead = this.#line.callsAhead + this.#queue.addHeldBefore(waiter, ahead);
    return this.#holdOf(waiter, { ...this.#line, ahead, callsAhead });
  }

  #holdOf({ call }: Waiter, before: Demand): Hold | undefined {
    return holdFor(this.#view.record, { ...before, cost: call.cost }, this.#view.nowMs);
  }

  #cause({ call }: Waiter, hold: Hold): Hold {
    const { record, member, nowMs } = this.#view;
    return this.callsAhead > 0 ? causeOf(record, demandOf(member.limits, call), hold, nowMs) : hold;
  }

  #refuse(waiter: Waiter, hold: Hold): boolean {
    const error = this.#errorFor(waiter, hold);
    if (error) this.#queue.refuse(waiter, error);
    return error !== undefined;
  }

  #errorFor(waiter: Waiter, hold: Hold): RateLimited | undefined {
    const { nowMs } = this.#view;
    const waitMs = hold.untilMs - nowMs;
    if (hold.serverUntilMs - nowMs > waiter.call.maxPauseMs) {
      return tooLongError(this.#context, { reason: 'server', limit: undefined }, waitMs, 'maxPause');
    }
    if (!outlasts(hold, waiter, this.#view)) return undefined;
    return tooLongError(this.#context, this.#cause(waiter, hold), waitMs, 'maxWait');
  }
}

/** Whether a hold is known to last beyond the waiter's `maxWait`. */
export function outlasts(hold: Hold, waiter: Waiter, { nowMs, localMs }: View): boolean {
  const leftMs = deadlineOf(waiter) - localMs;
  return leftMs <= 0 || waiter.call.maxWaitMs === 0 || hold.untilMs - nowMs > leftMs;
}
