/** The API. It answers as the scenario says; whether what arrived was within the limits is for the oracle. */
export class Server {
  #world;
  #plan;
  #window = { number: -1, used: 0 };

  constructor(world, plan) {
    this.#world = world;
    this.#plan = plan;
  }

  /** The answer to a request that arrives now. `emptyUntilMs` is set when it used up the server's budget. */
  answer() {
    const { nowMs, stormy, random } = this.#world;
    if (!stormy) return { kind: 'ok' };
    const episode = this.#plan.episodes.find(({ fromMs, toMs }) => fromMs <= nowMs && nowMs < toMs);
    if (episode && random.chance(episode.share)) return { kind: episode.kind, waitMs: episode.waitMs };
    if (!this.#plan.budget) return { kind: 'ok' };

    const { limit, windowMs, statesLimit } = this.#plan.budget;
    const number = Math.floor(nowMs / windowMs);
    if (number !== this.#window.number) this.#window = { number, used: 0 };
    const resetAtMs = (number + 1) * windowMs;
    const resetInMs = resetAtMs - nowMs;
    const refused = ++this.#window.used > limit;
    const remaining = Math.max(0, limit - this.#window.used);
    return {
      kind: refused ? 'throttled' : 'ok',
      waitMs: refused ? resetInMs : undefined,
      budgets: [
        { id: 'window', unit: 'requests', remaining, resetInMs, limit: statesLimit ? limit : undefined },
      ],
      emptyUntilMs: remaining === 0 ? resetAtMs : undefined,
    };
  }
}
