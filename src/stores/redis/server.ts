import type { ClockOffset } from '../clock-offset.js';
import { unavailable } from './failure.js';
import { Hints } from './hints.js';
import type { Link, Route } from './link.js';
import { exchange, type Proposal, type Reply } from './script.js';

/** One record's place. Each has a clock of its own, because the nodes of a cluster do. */
export interface Place extends Route {
  readonly key: string;
  readonly clock: ClockOffset;
}

const TIME_RESOLUTION_MS = 0.001;
const TRIPS_KEPT = 15;

/** What the cells of one store share: the link, hints, and the measure of a round trip. */
export class Server {
  readonly link: Link;
  readonly hints: Hints;
  /** Starts with 0 so that a first trip, slowed by connecting, does not count as usual. */
  readonly #tripsMs = [0];
  #latencyMs: number | undefined;
  #id: string | undefined;
  #versions = 0;
  #failing = false;

  constructor(link: Link) {
    this.link = link;
    this.hints = new Hints(link);
  }

  /** The median of the last trips, which a stall of this process or a reconnect does not move. */
  get latencyMs(): number {
    this.#latencyMs ??= this.#tripsMs.toSorted((a, b) => a - b)[(this.#tripsMs.length - 1) >> 1] ?? 0;
    return this.#latencyMs;
  }

  /** Unique among all clients, so it cannot come round again after a flush or a restart. */
  newVersion(): string {
    this.#id ??= process.getBuiltinModule('node:crypto').randomBytes(12).toString('base64url');
    return `${this.#id}.${(this.#versions++).toString(36)}`;
  }

  /** One round trip, which also sets the place's clock. `stepped` says that the clock had been wrong. */
  async trip(place: Place, expected: string, write?: Proposal): Promise<Reply & { stepped: boolean }> {
    let sentMs = 0;
    try {
      const { timeMs, held } = await this.link.use(place, (commands) => {
        sentMs = performance.now();
        return exchange(commands, place.key, expected, write);
      });
      const backMs = performance.now();
      if (this.#tripsMs.push(backMs - sentMs) > TRIPS_KEPT) this.#tripsMs.shift();
      this.#latencyMs = undefined;
      if (this.#failing) this.hints.restart();
      this.#failing = false;
      return { timeMs, held, stepped: !place.clock.sample(sentMs, backMs, timeMs, TIME_RESOLUTION_MS) };
    } catch (error) {
      this.#failing = true;
      throw unavailable(this.link.location, error);
    }
  }
}
