import { hasSlack, holdFor } from '../core/admission.js';
import { addAmounts, ONE_REQUEST } from '../core/cost.js';
import type { Holding, Member, QuotaRecord } from '../core/record.js';
import type { Grant } from './claim.js';
import type { Call } from './context.js';
import type { View } from './seat.js';

/** A spare is used within this long of its grant or not at all, so it is as current as any other permit. */
const FRESH_MS = 1;
const MOST = 2048;
/** The most of a limit that is held as spares, and so wasted if the process is killed. */
const SHARE = 0.01;

const isPlain = ({ cost, use }: Call): boolean => cost === ONE_REQUEST && use !== 'job';

/**
 * Plain requests that were granted beyond those that waited. Where calls come back to back, far below their
 * limit, this saves a write for each. They are unsent permits, so giving them back costs nothing.
 */
export class Spares {
  #left = 0;
  #proposed = 0;

  get any(): boolean {
    return this.#left > 0;
  }

  /** Whether a call that is `granted` now follows the `last` update so closely that more like it are coming. */
  static areWanted(granted: Call | undefined, last: View | undefined, localMs: number): boolean {
    return (
      granted !== undefined && isPlain(granted) && last !== undefined && localMs - last.localMs < 2 * FRESH_MS
    );
  }

  /** Before an update. */
  giveBack(holding: Holding): void {
    if (this.#left > 0) addAmounts(holding.unsent, ONE_REQUEST, -this.#left);
    this.#left = this.#proposed = 0;
  }

  /** Inside an update. */
  propose(record: QuotaRecord, member: Member, wanted: boolean, nowMs: number): void {
    this.#proposed = 0;
    if (!wanted || record.pace || !hasSlack(record, nowMs)) return;
    const requests = record.meters.reduce(
      (most, { capacity }) => Math.min(most, Math.floor(capacity * SHARE)),
      MOST,
    );
    const demand = { limits: member.limits, cost: { requests }, ahead: {}, callsAhead: 0 };
    if (requests === 0 || holdFor(record, demand, nowMs)) return;
    addAmounts(member.holding.unsent, ONE_REQUEST, requests);
    this.#proposed = requests;
  }

  /** Once that update is stored. */
  keep(holding: Holding): void {
    this.#left = this.#proposed;
    if (this.#left > 0) addAmounts(holding.unsent, ONE_REQUEST, this.#left);
  }

  take(call: Call, holding: Holding, view: View, localMs: number): Grant | undefined {
    if (!isPlain(call) || localMs - view.localMs >= FRESH_MS) return undefined;
    this.#left--;
    const slot = call.use === 'run';
    if (slot) holding.slots++;
    return {
      cost: ONE_REQUEST,
      slot,
      reports: false,
      incident: view.record.incident,
      atMs: view.nowMs,
      probe: false,
    };
  }
}
