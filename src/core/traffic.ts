// A rough history of how many requests a scope has sent, from which a refusal tells what the server accepted.
import type { Member, QuotaRecord } from './record.js';

const MARK_EVERY_MS = 250;
const MAX_MARKS = 10;
const HISTORY_MS = 3_600_000;
/** A scope with no limits would otherwise be forgotten between the calls of one caller. */
const BETWEEN_CALLS_MS = 2000;

export interface Mark {
  atMs: number;
  /** The requests sent before then. */
  sent: number;
}

/** While a member's events are applied, its holding is out of date, so `exceptId` leaves that out. */
export function sentSoFar({ totalCalls, members }: QuotaRecord, exceptId?: string): number {
  return members.reduce(
    (sum, { id, holding }) => sum + (id === exceptId ? 0 : aboutToLeave(holding)),
    totalCalls,
  );
}

/** Only calls that await an answer count: a `run` that has not left may yet be replaced by its inner request. */
function aboutToLeave({ unsent, unanswered }: Member['holding']): number {
  return Math.min(unsent.requests ?? 0, unanswered.requests ?? 0);
}

/** Call it before a grant at `atMs`. */
export function markTraffic(record: QuotaRecord, atMs: number): void {
  if (record.meters.length === 0)
    record.owedUntilMs = Math.max(record.owedUntilMs, Math.ceil(atMs) + BETWEEN_CALLS_MS);
  const last = record.marks?.at(-1);
  if (last && Math.abs(atMs - last.atMs) < MARK_EVERY_MS) return;
  const marks = record.marks?.filter((mark) => mark.atMs < atMs && mark.atMs > atMs - HISTORY_MS) ?? [];
  marks.push({ atMs: Math.floor(atMs), sent: sentSoFar(record) });
  if (marks.length > MAX_MARKS) marks.splice(leastTelling(marks, atMs), 1);
  record.marks = marks;
}

/** Leaves out the request that was granted at `atMs`, as if it had been sent before the history began. */
export function discountRequest({ marks = [] }: QuotaRecord, atMs: number): void {
  for (const mark of marks) if (mark.atMs <= atMs) mark.sent++;
}

/** The mark whose neighbours are closest, for its age. So marks thin out with age, and a burst's start stays. */
function leastTelling(marks: readonly Mark[], nowMs: number): number {
  const gaps = marks
    .slice(2)
    .map(({ atMs }, i) => (atMs - (marks[i] as Mark).atMs) / (nowMs - atMs + MARK_EVERY_MS));
  return 1 + gaps.indexOf(Math.min(...gaps));
}
