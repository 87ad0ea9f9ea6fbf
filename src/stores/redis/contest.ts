/** Slow trips leave the processors idle anyway, so they get more tries before the first wait. */
const TRIP_MS_PER_FREE_LOSS = 2;
const MAX_FREE_LOSSES = 8;
const MAX_BACKOFF_MS = 64;
const CLAIM_AFTER_LOSSES = 2;
const CLAIM_AFTER_MS = 150;
const CLAIM_AFTER_TRIPS = 20;
const MAX_CLAIM_MS = 1000;
const GIVE_UP_MS = 2000;
/** A loss counts for no more than this, so that a stall of this process does not use up the time. */
const MAX_LOSS_MS = 400;

/**
 * How one update behaves while it loses races.
 *
 * A refusal brings the current record, so the best moment to try again is at once. Backing off only spares
 * the processors, and spoils the copy: so a wait is followed by a fetch.
 * Neither lets a far client beat a near one that writes without a break. So an update that has
 * lost for long claims the next write, for about the round trip that it needs to make it.
 */
export class Contest {
  /** How many updates in a row were given up before this one. The longest loser's claim goes first. */
  readonly rank: number;
  #losses = 0;
  #spentMs = 0;
  #lastMs = performance.now();

  constructor(rank: number) {
    this.rank = rank;
  }

  /** Counts a loss, and returns how long to wait. */
  lose(latencyMs: number): number {
    const nowMs = performance.now();
    this.#spentMs += Math.min(nowMs - this.#lastMs, MAX_LOSS_MS);
    this.#lastMs = nowMs;
    const excess = ++this.#losses - Math.min(Math.ceil(latencyMs / TRIP_MS_PER_FREE_LOSS), MAX_FREE_LOSSES);
    return excess <= 0 ? 0 : Math.random() * Math.min(MAX_BACKOFF_MS, Math.max(1, latencyMs) * 2 ** excess);
  }

  /** For how long to claim the next write if this try loses; mostly 0. */
  claimMs(latencyMs: number): number {
    const starvedMs = Math.min(Math.max(CLAIM_AFTER_MS, CLAIM_AFTER_TRIPS * latencyMs), GIVE_UP_MS / 3);
    const starved = this.rank > 0 || (this.#losses >= CLAIM_AFTER_LOSSES && this.#spentMs >= starvedMs);
    return starved ? Math.min((2 + this.rank) * latencyMs + 20, MAX_CLAIM_MS) : 0;
  }

  get hopeless(): boolean {
    return this.#spentMs > GIVE_UP_MS;
  }
}
