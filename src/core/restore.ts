import { debtAt, spend } from './bucket.js';
import { balanceAt } from './budget.js';
import { fold } from './ledger.js';
import { addEntry, entries, fullerOf, type Log, logTotal, takeUntil } from './log.js';
import { type Meter, newMeter, owesAtLeast } from './meter.js';
import { addPause } from './pause.js';
import type { QuotaRecord } from './record.js';

/**
 * Merges `copy`, the last that one member saw of a lost record, into the `record` that took its place.
 * Members saw different amounts of the same traffic, so the fuller view counts, in whatever order they come.
 */
export function restore(record: QuotaRecord, copy: QuotaRecord, nowMs: number): void {
  // Arrivals from before the new record began are the old one's. Later ones are new, and add to them.
  const lostUntilMs = copy.epoch === record.epoch ? Infinity : record.bornAtMs - 1;
  fold(copy, Math.min(nowMs, record.bornAtMs - 1));
  fold(record, nowMs);

  const known = [...record.meters];
  for (const old of copy.meters) {
    if (known.some(({ text }) => text === old.text)) continue;
    const { declaredAtMs } = old;
    record.meters.push({ ...newMeter(old, known, record.bornAtMs, nowMs), declaredAtMs });
  }
  for (const meter of record.meters) {
    const old = copy.meters.find(({ text }) => text === meter.text) ?? newMeter(meter, copy.meters, 0, nowMs);
    restoreMeter(meter, old, lostUntilMs, nowMs);
  }
  for (const [unit, old] of Object.entries(copy.pending)) {
    const pending = record.pending[unit] ?? [];
    for (const [atMs, amount] of entries(old)) addEntry(pending, atMs, amount);
    record.pending[unit] = pending;
  }

  for (const old of copy.members) {
    const member = record.members.find(({ id }) => id === old.id);
    if (member) member.notes = Math.max(member.notes, old.notes);
    // It may have let go of its slots since, so they are leases until it speaks for itself.
    else record.members.push({ ...old, address: undefined, place: undefined });
  }

  for (const pause of copy.pauses ?? []) addPause(record, pause);
  if (balanceAt(copy.budget, nowMs) < balanceAt(record.budget, nowMs)) record.budget = { ...copy.budget };
  record.throttle ??= copy.throttle;
  if (lastReportMs(copy) > lastReportMs(record)) record.allowances = copy.allowances;
  record.pace ??= copy.pace;
  record.pools ??= copy.pools;
  record.incident = Math.max(record.incident, copy.incident);
  record.revision = Math.max(record.revision, copy.revision);
  record.totalCalls = Math.max(record.totalCalls, copy.totalCalls);
}

function lastReportMs({ allowances = [] }: QuotaRecord): number {
  return Math.max(...allowances.map(({ heardAtMs }) => heardAtMs));
}

function restoreMeter(meter: Meter, old: Meter, lostUntilMs: number, nowMs: number): void {
  const since: Log = [...meter.log];
  const log = fullerOf(takeUntil(since, lostUntilMs), old.log);
  const level = { debt: old.debt, debtAtMs: old.debtAtMs };
  for (const [atMs, amount] of entries(since)) {
    addEntry(log, atMs, amount);
    spend(meter, level, atMs, amount);
  }
  meter.log = log;
  meter.used = logTotal(log);
  meter.sinceMs = Math.floor(nowMs) + 1;
  if (meter.kind === 'bucket') owesAtLeast(meter, debtAt(meter, level, nowMs), nowMs);
}
