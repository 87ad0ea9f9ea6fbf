import { deposit } from '../core/budget.js';
import type { Amounts } from '../core/cost.js';
import { count, uncount } from '../core/ledger.js';
import { hearSuccess } from '../core/pause.js';
import type { QuotaRecord } from '../core/record.js';
import type { Claim } from './claim.js';
import type { Note } from './notes.js';

/** The note that a call has arrived, or will have within a margin. Every call makes one, so it is one object. */
export class Arrival implements Note {
  localMs: number | undefined = undefined;
  stampMs: number | undefined = undefined;
  /** Where the record counts the call, once this has been applied. */
  countedAtMs: number | undefined = undefined;

  /**
   * @param marginMs `undefined` when the arrival is proven.
   * @param before What was said of this call earlier, which this replaces.
   * @param succeeded The call's claim, if the call is also known to have succeeded.
   */
  constructor(
    private readonly cost: Readonly<Amounts>,
    private readonly marginMs: number | undefined,
    private readonly before: Arrival | undefined,
    private readonly succeeded: Claim | undefined,
  ) {}

  edit(record: QuotaRecord, stampMs: number, nowMs: number): void {
    const beforeMs = this.before?.countedAtMs;
    // Proof of an arrival never makes it later.
    if (beforeMs !== undefined && this.marginMs === undefined && beforeMs <= stampMs)
      this.countedAtMs = beforeMs;
    else {
      if (beforeMs !== undefined) uncount(record, this.cost, beforeMs, nowMs);
      this.countedAtMs = stampMs + (this.marginMs ?? 0);
      count(record, this.cost, this.countedAtMs);
    }
    if (this.succeeded) countSuccess(record, this.succeeded, nowMs);
  }
}

export function countSuccess(record: QuotaRecord, { gate, call, grant }: Claim, nowMs: number): void {
  hearSuccess(record, grant.incident);
  if (gate.role === 'shared' && !call.isRetry) deposit(record.budget, nowMs);
}
