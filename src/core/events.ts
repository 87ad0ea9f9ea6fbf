// What each event in a call's life does to a record.

import type { Answer } from './answer.js';
import { applyRefusal, applySuccess, endProbe, isNewIncident, type ServerRefusal } from './breaker.js';
import { explainsRefusal } from './budget-reading.js';
import { applyBudgetReports } from './budget-reports.js';
import { type Amounts, isNothing } from './cost.js';
import type { Grant } from './grant.js';
import { suspendHeadStart } from './head-start.js';
import { count, recount, uncount } from './ledger.js';
import type { Limit } from './limits.js';
import { statedWaitMs } from './pause.js';
import type { QuotaRecord } from './record.js';
import { deposit, isFull } from './retry-budget.js';
import { giveBack, shifted } from './server-budget.js';
import { slowDown } from './slowdown.js';
import { discountRequest } from './traffic.js';

/**
 * Applies something that happened at `atMs`, which is never earlier than the truth.
 * It runs again on a newer record when its write loses a race.
 */
export type RecordEvent<T = void> = (record: QuotaRecord, atMs: number, nowMs: number) => T;

/** Where the record counts a call, which is known once its `arrival` has been applied. */
export interface Counted {
  atMs: number | undefined;
  /** Of a call whose round trip is timed: when it left, and whether its stamp allows for a head start. */
  sentAtMs?: number;
  isDated?: boolean;
}

/**
 * Notes that `record` counts a call at `stampMs`. If the event has run on a lost record too, that may be the run that
 * stands. So it keeps the stamp from there: taken back from this record's birth, it would refund another call.
 */
export function noteStamp(counted: Counted, { bornAtMs }: QuotaRecord, stampMs: number): void {
  counted.atMs = stampMs === bornAtMs ? Math.min(counted.atMs ?? stampMs, stampMs) : stampMs;
}

/**
 * A call has arrived, or will have within `marginMs`. This replaces what was said of it `before`.
 * Its new place in the record is written to `counted`.
 */
export function arrival(
  cost: Readonly<Amounts>,
  marginMs: number | undefined,
  before: Counted | undefined,
  counted: Counted,
): RecordEvent {
  return (record, atMs, nowMs) => {
    const beforeMs = before?.atMs;
    // Proof of an arrival never makes it later.
    if (beforeMs !== undefined && marginMs === undefined && beforeMs <= atMs) {
      counted.atMs = beforeMs;
      return;
    }
    const byMs = atMs + (marginMs ?? 0);
    const stampMs =
      beforeMs === undefined
        ? count(record, cost, byMs, nowMs)
        : recount(record, cost, beforeMs, byMs, nowMs);
    noteStamp(counted, record, stampMs);
  };
}

/** A call never left, so it costs nothing. */
export function cancellation(
  grant: Grant,
  cost: Readonly<Amounts>,
  counted: Counted | undefined,
): RecordEvent {
  return (record, _atMs, nowMs) => {
    if (!grant.reports) giveBack(record, grant);
    if (record.pacing) record.pacing.nextAtMs -= grant.pacedMs;
    if (counted?.atMs !== undefined) uncount(record, cost, counted.atMs, nowMs);
    if (grant.probe) endProbe(record, grant.incident, false);
  };
}

/** A call that was counted as `reserved` really used `usage`. Returns nothing if the two agree. */
export function settlement(
  reserved: Readonly<Amounts>,
  usage: Readonly<Amounts>,
  counted: Counted | undefined,
): RecordEvent | undefined {
  const refund: Amounts = {};
  const extra: Amounts = {};
  for (const [unit, used] of Object.entries(usage)) {
    const held = reserved[unit] ?? 0;
    refund[unit] = Math.max(0, held - used);
    extra[unit] = Math.max(0, used - held);
  }
  if (isNothing(refund) && isNothing(extra)) return undefined;
  return (record, atMs, nowMs) => {
    if (counted?.atMs !== undefined) uncount(record, refund, counted.atMs, nowMs);
    // The server may have charged it as late as now.
    count(record, extra, Math.max(atMs, counted?.atMs ?? atMs), nowMs);
  };
}

/** A success is no news to a record that has heard no refusal, and whose retry budget it cannot raise. */
export function needsSuccess({ incident, refusals, budget }: QuotaRecord, retries: number): boolean {
  return incident > 0 || refusals !== undefined || (retries > 0 && !isFull(budget));
}

/** A call succeeded, which adds `retries` to the record's retry budget. */
export function success({ incident }: Grant, retries: number): RecordEvent {
  return (record, _atMs, nowMs) => {
    applySuccess(record, incident);
    record.successes = (record.successes ?? 0) + 1;
    if (retries > 0) deposit(record.budget, nowMs, retries);
  };
}

/** A call got its `answer`, or ended with none. `limits` are those that its member declares. */
export function response(
  { probe, incident, reports, cost, atMs: grantedAtMs }: Grant,
  answer: Answer | undefined,
  limits: readonly Limit[],
): RecordEvent {
  return (record, heardAtMs) => {
    if (probe) endProbe(record, incident, true);
    if (answer?.kind === 'throttled') suspendHeadStart(record, heardAtMs);
    // Another process may have moved the budgets to the pools' records since the call was granted.
    if (reports && !record.routes?.split)
      applyBudgetReports(record, answer, { cost, grantedAtMs, heardAtMs, limits });
  };
}

/** An answer reported this record's budgets, although its call was not granted here. */
export function strayResponse(
  cost: Readonly<Amounts>,
  answer: Answer,
  limits: readonly Limit[],
): RecordEvent {
  return (record, heardAtMs) =>
    applyBudgetReports(record, answer, { cost, grantedAtMs: -Infinity, heardAtMs, limits });
}

/**
 * The server refused a call of this `cost`, which pauses everyone, and sets a pace if its member is `adaptingId`.
 * The event returns the length of the pause, or 0 if it changed nothing.
 */
export function refusal(
  refused: Omit<ServerRefusal, 'heardAtMs'>,
  cost: Readonly<Amounts>,
  adaptingId: string | undefined,
): RecordEvent<number> {
  const { answer } = refused;
  // A budget that explains the refusal will hold the next calls back by itself.
  const isExplained = answer.budgets?.some((report) => explainsRefusal(report, cost));
  // The whole answer follows a provisional one, and is the same refusal.
  const count = answer.isProvisional ? 0 : 1;
  return (record, heardAtMs, nowMs) => {
    const isNews = isNewIncident(record, refused);
    const pauseMs = applyRefusal(record, { ...refused, heardAtMs });
    record.refusals = (record.refusals ?? 0) + count;
    if (adaptingId !== undefined && answer.kind === 'throttled' && !isExplained)
      slowDown(
        record,
        { isNews, count, pauseMs, isStated: statedWaitMs(answer) !== undefined, memberId: adaptingId },
        nowMs,
      );
    return pauseMs;
  };
}

/** The server refused a call for itself alone. That pauses nobody, but the next pace must not count it as accepted. */
export function loneRefusal({ atMs }: Grant): RecordEvent {
  return (record) => discountRequest(record, atMs);
}

/** A pool takes over the budgets of its `home`, whose time was `homeNowMs`. */
export function budgetsAdopted(home: QuotaRecord, homeNowMs: number): RecordEvent {
  const budgets = structuredClone(home.allowances);
  return (record, atMs) => {
    record.allowances ??= budgets?.map((serverBudget) => shifted(serverBudget, Math.floor(atMs - homeNowMs)));
  };
}
