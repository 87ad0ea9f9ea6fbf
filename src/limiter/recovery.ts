import { addPause, RECOVERY_MS } from '../core/pause.js';
import type { QuotaRecord } from '../core/record.js';
import { restore } from '../core/restore.js';
import type { Reading } from '../stores/store.js';
import type { Context } from './context.js';
import type { LimiterEvent } from './types.js';

/**
 * Puts back the `copy` of a record that was lost or unreadable, and has all pause while others do the same.
 * Returns the warning to give once that is stored.
 */
export function recover(
  { identity, store, settings }: Context,
  record: QuotaRecord,
  copy: QuotaRecord | undefined,
  { nowMs, slackMs, setAside }: Reading,
): LimiterEvent {
  if (copy) restore(record, structuredClone(copy), nowMs);
  const atMs = Math.ceil(nowMs + slackMs);
  const cause = setAside === undefined ? 'its record was lost' : 'its record was unreadable';
  addPause(record, { source: 'recovery', cause, atMs, untilMs: atMs + RECOVERY_MS, ...identity });
  const quota = `The record of "${settings.name}" in ${store.location}`;
  if (setAside === undefined) {
    return {
      type: 'warning',
      code: 'record-lost',
      message: `${quota} was lost, and has been put back from memory.`,
    };
  }
  return {
    type: 'warning',
    code: 'record-unreadable',
    message: `${quota} was unreadable, and is set aside: ${setAside}`,
  };
}
