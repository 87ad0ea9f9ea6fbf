import { LEAST_STORE_PATIENCE_MS } from '../../core/patience.js';

/** How often a store that does not answer is tried, and its calls are scanned. */
export const RETRY_MS = 250;
/** A scan that is later than this shows that the event loop was blocked. */
const LATE_MS = 50;
/** An update may need several replies, and so several turns of the loop. */
const GRACE = { scans: 4, gapMs: 50 };

/**
 * When an outage looks for calls that have waited too long. While the event loop is blocked, a reply may be waiting
 * to be read. So a late scan starts a grace: the next few reject nobody, unless the store fails again.
 */
export class ScanSchedule {
  nextAtMs: number;
  #graceScans = 0;
  /** Since the last scan: the event loop has turned, and the store has failed. */
  #hasTurned = false;
  #hasFailed = false;

  constructor(sinceMs: number) {
    // Early enough that a blocked event loop shows as a late scan before anyone could be rejected.
    this.nextAtMs = sinceMs + LEAST_STORE_PATIENCE_MS - 2 * RETRY_MS;
  }

  /** Only a timer shows that the event loop turns. Code that never yields can ask for syncs, but reads no reply. */
  onTimer(): void {
    this.#hasTurned = true;
  }

  onFailure(): void {
    this.#hasFailed = true;
  }

  /** Moves on to the next scan if one is due. Returns whether calls may be rejected now. */
  take(nowMs: number): boolean {
    const lateMs = nowMs - this.nextAtMs;
    if (lateMs < 0) return false;
    if (lateMs > LATE_MS && this.#graceScans === 0) {
      this.#graceScans = GRACE.scans;
      // The reply nearly always comes within the usual gap, so only those after it are short.
      this.#setNext(nowMs + RETRY_MS);
      return false;
    }
    if (!this.#hasTurned && !this.#hasFailed) return false;
    this.#graceScans = this.#graceLeftAfter(lateMs);
    const mayReject = this.#graceScans === 0;
    this.#setNext(nowMs + (mayReject ? RETRY_MS : GRACE.gapMs));
    return mayReject;
  }

  #graceLeftAfter(lateMs: number): number {
    if (this.#hasFailed) return 0;
    // Stalls like this may never end, but then the store's own timeout ends the grace with a failure.
    if (lateMs > RETRY_MS) return this.#graceScans;
    return Math.max(0, this.#graceScans - 1);
  }

  #setNext(atMs: number): void {
    this.nextAtMs = atMs;
    this.#hasTurned = this.#hasFailed = false;
  }
}
