import { Attempts } from '../../core/attempts.js';
import { Backoff } from '../../core/backoff.js';
import { usableAmounts } from '../../core/cost.js';
import { RetryBudgetExhausted } from '../../core/errors.js';
import { followsAnswers } from '../../core/margin.js';
import { exceededBound, planRetry, type RetryPlan } from '../../core/patience.js';
import { withdraw } from '../../core/retry-budget.js';
import { tripTarget } from '../../core/round-trips.js';
import { KEY, mergeTags, NO_TAGS } from '../../core/tags.js';
import { acquire } from '../acquire/acquire.js';
import type { CallPermit, JobPermit } from '../acquire/permit.js';
import type { Router } from '../acquire/router.js';
import { type Call, parseCall, reported, type Turn, unpricedUnits } from '../call.js';
import { tooLongError } from '../errors.js';
import type { Settings } from '../options.js';
import { isRejection } from '../report.js';
import type { Scopes } from '../scope/scopes.js';
import type { Draw, Job, Outcome } from './job.js';

/** The one retry loop, for `run`, `wrapFetch` and the proxy. */
export async function execute<T>(router: Router, job: Job<T>, asked: Call): Promise<T> {
  const call = reported(router.context, asked);
  const { report } = call;
  const { scopes, context } = router;
  const { clock, settings } = context;
  const { baseMs, capMs } = settings.retry;
  const attempts = new Attempts({ retries: settings.retry.retries, maxPauseMs: call.maxPauseMs });
  const backoff = new Backoff({ baseMs, capMs, random: settings.random });
  let waitLeftMs = call.maxWaitMs;
  let last: { outcome: Outcome<T>; permit: CallPermit } | undefined;
  let turn: Turn | undefined;

  try {
    scopes.check(call);
    if (call.isRetry) await payForRetry(scopes, call, clock.now() + waitLeftMs);
    for (;;) {
      const startMs = clock.now();
      report?.onWaitStart(startMs);
      const deadlineMs = startMs + waitLeftMs;
      const leftMs = (): number => Math.max(0, deadlineMs - clock.now());
      const { failures } = attempts;
      const previous = last?.outcome;
      let attempt: { outcome: Promise<Outcome<T>>; permit: CallPermit };
      try {
        if (last && previous?.next === 'retry') {
          const nextBackoffMs = (): number => Math.max(backoff.nextDelay(), attempts.skipMs);
          const plan = planRetry(previous.answer, last.permit.isAlone, baseMs, nextBackoffMs);
          await waitToRetry(scopes, call, deadlineMs, previous, plan, failures);
        }
        const isRetry = call.isRetry || failures > 0;
        let next = attemptOf({ ...call, maxWaitMs: leftMs(), isRetry }, job.draw(), settings);
        report?.setTags(next.tags);
        turn = call.batch?.turnFor(next, failures, turn);
        if (turn?.ready) next = await turn.ready.then(() => ({ ...next, maxWaitMs: leftMs() }));
        attempt = await acquire(router, next, (permit) => {
          waitLeftMs = deadlineMs - clock.now();
          turn?.onSend();
          permit.isAlone = attempts.begin(permit.tally, clock.now());
          return { permit, outcome: makeAttempt(job, permit, previous) };
        });
      } catch (error) {
        const endMs = clock.now();
        report?.onWaitEnd(endMs);
        if (!previous || call.signal?.aborted || !isRejection(error)) {
          previous?.discard?.();
          throw error;
        }
        if (previous.next === 'retry') report?.giveUp(failures, previous.answer, error);
        call.nesting?.outer?.onInnerGiveUp();
        return previous.result(error);
      }

      const { permit } = attempt;
      const outcome = await attempt.outcome;
      outcome.answer = permit.interpret(outcome.answer);
      last = { outcome, permit };
      permit.onResponse(outcome.answer);
      const blame = turn?.onAnswer(outcome.answer) ?? 'single';
      if (outcome.next === 'done') return outcome.result();
      if (!outcome.park) permit.abandon();
      if (outcome.next === 'follow' || attempts.mayRetry(outcome.answer, blame, clock.now())) continue;

      report?.giveUp(attempts.failures, outcome.answer, undefined);
      if (attempts.failures > 1) call.nesting?.outer?.onInnerGiveUp();
      return outcome.result();
    }
  } catch (error) {
    report?.fail(error);
    throw error;
  } finally {
    report?.end();
  }
}

function attemptOf(call: Call, draw: Draw, settings: Settings): Call {
  const { cost, key, defaultKey, estimate, watchEstimate } = draw;
  const tags = mergeTags(call.tags, draw.tags ?? NO_TAGS);
  const options = { cost, key: key ?? (tags.has(KEY) ? undefined : defaultKey) };
  const target = draw.route && followsAnswers(settings.margins) ? tripTarget(draw.route, tags) : undefined;
  const priced = (amounts: Draw['estimate']): Call =>
    parseCall(
      { ...call, tags, destination: draw, target },
      options,
      settings,
      amounts && usableAmounts(amounts),
    );
  const attempt = priced(estimate);
  draw.checkPriced?.(unpricedUnits(settings, attempt));
  if (!watchEstimate) return attempt;
  return {
    ...attempt,
    watchCost: (listener) => watchEstimate((amounts) => listener(priced({ ...estimate, ...amounts }).cost)),
  };
}

async function makeAttempt<T>(
  job: Job<T>,
  permit: JobPermit,
  previous: Outcome<T> | undefined,
): Promise<Outcome<T>> {
  try {
    previous?.discard?.();
    return await job.attempt(permit);
  } catch (error) {
    permit.abandon();
    throw error;
  }
}

async function waitToRetry(
  scopes: Scopes,
  call: Call,
  deadlineMs: number,
  failed: Outcome<unknown>,
  { sleepMs, statedMs, paid }: RetryPlan,
  failures: number,
): Promise<void> {
  const { clock, settings, timers } = scopes.context;
  const delayMs = Math.max(sleepMs, statedMs);
  const nowMs = clock.now();
  const bound = exceededBound(
    delayMs,
    statedMs - (failed.answer.roundingMs ?? 0),
    deadlineMs - nowMs,
    call.maxPauseMs,
  );
  if (bound) throw tooLongError(settings.name, { reason: 'server', limit: undefined }, delayMs, bound);

  scopes.check(call);
  // In a batch a retry takes the place of a first attempt, so it adds no load.
  if (paid && !call.batch) await payForRetry(scopes, call, deadlineMs);
  call.report?.retry(failures, delayMs, failed.answer);
  await failed.park?.();
  // The slot has just gone back to the outer call, which must not hold it through a backoff either.
  call.nesting?.outer?.onInnerWait(true);
  await timers.sleepUntil(nowMs + sleepMs, call.signal, scopes.closing);
}

async function payForRetry({ shared, context }: Scopes, { signal }: Call, deadlineMs: number): Promise<void> {
  if (context.settings.retry.budget === false) return;
  const paid = await shared.request((record, _atMs, nowMs) => withdraw(record.budget, nowMs), {
    signal,
    deadlineMs,
  });
  if (!paid) throw new RetryBudgetExhausted();
}
