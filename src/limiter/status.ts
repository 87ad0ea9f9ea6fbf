import { describe } from '../core/describe.js';
import { declare } from '../core/ledger.js';
import { remove } from '../core/members.js';
import { newRecord } from '../core/record.js';
import type { Status } from '../core/status.js';
import { refresh } from '../core/upkeep.js';
import { findDead } from './holders.js';
import { keyRecord, type Quota } from './quota.js';
import { RECORD_CODEC } from './seat.js';

/** Reads a copy of the record, and brings only that copy up to date. */
export async function readStatus(quota: Quota, key: string | undefined): Promise<Status> {
  const { store, settings } = quota;
  await quota.settled(key);
  const cell = store.open(
    { name: settings.name ?? '', key: key === undefined ? key : keyRecord(key) },
    RECORD_CODEC,
  );
  try {
    const { record: stored, nowMs } = await cell.read();
    const record = stored ?? newRecord('', nowMs);
    const limits = key === undefined ? settings.limits : (settings.perKey ?? []);
    refresh(record, undefined, nowMs);
    declare(record, limits, nowMs);
    for (const id of await findDead(store.presence, record.members)) remove(record, id, nowMs);
    const known = stored !== undefined;
    return { name: settings.name ?? null, store: store.location, known, ...describe(record, nowMs) };
  } finally {
    cell.close();
  }
}
