import { describe, describeBudgets } from '../core/describe.js';
import { declare } from '../core/ledger.js';
import { remove } from '../core/members.js';
import { newRecord, type QuotaRecord } from '../core/record.js';
import type { Status } from '../core/status.js';
import { refresh } from '../core/upkeep.js';
import { findDead } from './holders.js';
import { keyRecord, poolRecord, type Quota } from './quota.js';
import { RECORD_CODEC } from './seat.js';

interface Copy {
  record: QuotaRecord;
  nowMs: number;
  known: boolean;
}

/** Reads a copy of a record, and brings only that copy up to date. */
async function readCopy({ store, settings }: Quota, key: string | undefined): Promise<Copy> {
  const cell = store.open({ name: settings.name ?? '', key }, RECORD_CODEC);
  try {
    const { record: stored, nowMs } = await cell.read();
    const record = stored ?? newRecord('', nowMs);
    refresh(record, undefined, nowMs);
    for (const id of await findDead(store.presence, record.members)) remove(record, id, nowMs);
    return { record, nowMs, known: stored !== undefined };
  } finally {
    cell.close();
  }
}

export async function readStatus(quota: Quota, key: string | undefined): Promise<Status> {
  const { store, settings, shared, identity } = quota;
  await quota.settled(key);
  const { record, nowMs, known } = await readCopy(quota, key === undefined ? key : keyRecord(key));
  declare(record, key === undefined ? settings.limits : (settings.perKey ?? []), nowMs);
  // This limiter knows its own count better than the record, which is told once a second.
  const keyWaits = record.members.filter(({ id }) => id !== shared.seat.id);
  const own = key === undefined ? [{ ...identity, heldByKeys: quota.heldByKeys }] : [];
  const status = describe(record, [...keyWaits, ...own], nowMs);
  for (const pool of record.pools ?? []) {
    const copy = await readCopy(quota, poolRecord(key, pool));
    status.serverBudgets.push(...describeBudgets(copy.record, pool, copy.nowMs));
  }
  return { name: settings.name ?? null, store: store.location, known, ...status };
}
