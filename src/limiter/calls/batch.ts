import type { Answer } from '../../core/answer.js';
import type { Blame } from '../../core/attempts.js';
import type { BatchStopped } from '../../core/errors.js';
import { Health, type Trail } from '../../core/health.js';
import { HOST } from '../../core/tags.js';
import type { Router } from '../acquire/router.js';
import type { BatchTurns, Call, Charge, Turn } from '../call.js';
import { batchStoppedError, tooLongError } from '../errors.js';
import { onAbort } from '../support/abort.js';
import { Heap, type HeapNode } from '../support/heap.js';
import { newTimer, type Timer } from '../support/timers.js';
import type { TimeLeft } from './time-left.js';

const MAX_SERVERS = 10_000;

/** A host and a credential, within one `pausePer` scope. */
interface Server {
  readonly health: Health;
  readonly isOneOfMany: boolean;
  readonly isHttp: boolean;
  /** By their failures so far, so that a probe is not always the same bad item. */
  readonly held: Heap<HeapNode & { release(): void }>;
  readonly timer: Timer;
  error: BatchStopped | undefined;
}

export interface BatchOwner {
  /** The items have tags of their own, so one server's fate is not the batch's. */
  readonly varies: boolean;
  /** `isHolding` may have changed. */
  onChange(): void;
  onStop(error: BatchStopped): void;
  /** One server has been given up. It is the `server` of its calls' turns. */
  onServerStop?(server: object, error: BatchStopped): void;
  /** The item that the call with this signal is made for. */
  itemOf?(signal: AbortSignal | undefined): BatchItem | undefined;
}

/** An item that may be started more than once, and whose owner knows more of an answer than the retry loop does. */
export interface BatchItem {
  /** Its latest turn, which the batch keeps here so that a later call carries on from it. */
  turn: Pick<Turn, 'server' | 'trail'> | undefined;
  /** The server is judged only by what this passes to `report`, now or later. */
  onAnswer(answer: Answer, report: Turn['onAnswer']): Blame;
}

/** Holds a batch's attempts back while their server is down, and stops the batch when waiting cannot help. */
export class Batch implements BatchTurns {
  readonly #router: Router;
  readonly #owner: BatchOwner;
  readonly #observer: TimeLeft | undefined;
  readonly #servers = new Map<string, Server>();
  #heldFirstAttempts = 0;

  constructor(router: Router, owner: BatchOwner, observer?: TimeLeft) {
    this.#router = router;
    this.#owner = owner;
    this.#observer = observer;
  }

  /** Whether a further item would only wait too. */
  get isHolding(): boolean {
    return this.#heldFirstAttempts > 0;
  }

  turnFor(call: Call, failures: number, last: Turn | undefined): Turn {
    if (!last) this.#observer?.observe(call);
    const server = this.#serverOf(call);
    const { health } = server;
    const item = this.#owner.itemOf?.(call.signal);
    const before = last ?? item?.turn;
    const trail = before?.server === server ? before.trail : { first: undefined, latest: 0 };
    const isFree = !server.held.first && health.nextTurnMs <= this.#router.context.clock.now();
    if (server.error) throw server.error;
    if (isFree) health.takeTurn(this.#router.context.clock.now());
    if (item) item.turn = { server, trail };
    const report = (answer: Answer) => this.#onAnswer(server, call, answer, trail);
    return {
      server,
      trail,
      ready: isFree ? undefined : this.#hold(server, call, failures),
      onSend: () => health.onSend(trail),
      onAnswer: item ? (answer) => item.onAnswer(answer, report) : report,
    };
  }

  onAttemptEnd(call: Call, charges: readonly Charge[]): void {
    this.#observer?.observeEnd(call, charges);
  }

  #serverOf(call: Call): Server {
    const { home } = this.#router.pathOf(call);
    const host = call.tags.get(HOST)?.value;
    const credential = call.destination?.credential;
    const id = JSON.stringify([home.key, host, credential]);
    let server = this.#servers.get(id);
    if (!server) {
      const isByHost = host !== undefined && home.per.some((name) => call.tags.get(name)?.value === host);
      const isOneOfMany = isByHost || (this.#owner.varies && home.per.length > 0);
      const isHttp = host !== undefined || credential !== undefined;
      const created: Server = {
        health: new Health(isOneOfMany, isHttp),
        isOneOfMany,
        isHttp,
        held: new Heap(),
        timer: newTimer(() => this.#release(created)),
        error: undefined,
      };
      if (this.#servers.size >= MAX_SERVERS)
        this.#servers.delete(this.#servers.keys().next().value as string);
      this.#servers.set(id, created);
      server = created;
    }
    return server;
  }

  #hold(server: Server, { signal, maxWaitMs, nesting }: Call, failures: number): Promise<void> {
    const { scopes, context } = this.#router;
    const { timers, clock, settings } = context;
    const holdsBatch = failures === 0 && !server.isOneOfMany ? 1 : 0;
    this.#heldFirstAttempts += holdsBatch;
    nesting?.outer?.onInnerHold(nesting.isRequest);
    return new Promise((resolve, reject) => {
      const end = (error?: unknown): void => {
        server.held.remove(node);
        timers.set(deadline, Infinity);
        for (const stop of stops) stop?.();
        this.#heldFirstAttempts -= holdsBatch;
        this.#setTimer(server);
        this.#owner.onChange();
        if (error) reject(error);
        else resolve();
      };
      const node = { atMs: failures, index: -1, order: 0, release: () => end(server.error) };
      const cause = { reason: 'probe' as const, limit: undefined };
      const deadline = newTimer(() => end(tooLongError(settings.name, cause, 0, 'maxWait')));
      // The attempt finds out for itself that it was aborted, or the limiter closed.
      const stops = [signal, scopes.closing].map((each) => each && onAbort(each, () => end()));
      server.held.add(node);
      timers.set(deadline, clock.now() + maxWaitMs);
      this.#setTimer(server);
      if (signal?.aborted || scopes.closing.aborted) end();
    });
  }

  #release(server: Server): void {
    const { health, held } = server;
    const nowMs = this.#router.context.clock.now();
    while (held.first && (server.error || health.nextTurnMs <= nowMs)) {
      health.takeTurn(nowMs);
      held.first.release();
    }
    this.#setTimer(server);
  }

  #setTimer({ held, health, timer }: Server): void {
    const { timers, clock } = this.#router.context;
    timers.set(timer, held.first ? Math.max(health.nextTurnMs, clock.now()) : Infinity, true);
  }

  #onAnswer(server: Server, { destination }: Call, answer: Answer, trail: Trail): Blame {
    const { health } = server;
    const { clock, settings } = this.#router.context;
    // In a crawl, a page that asks for a login says nothing of the others.
    const isPage = answer.isFatal && server.isOneOfMany && !destination?.credential;
    health.onAnswer(isPage ? { kind: 'rejected' } : answer, trail, clock.now());
    if (health.stopped && !server.error) {
      server.error = batchStoppedError(settings.name, health.stopped, answer);
      const isLast = [...this.#servers.values()].every(
        ({ error, isHttp }) => error || isHttp !== server.isHttp,
      );
      if (isLast && !server.isOneOfMany) this.#owner.onStop(server.error);
      this.#owner.onServerStop?.(server, server.error);
    }
    this.#release(server);
    if (health.isWaitedFor) return health.isDown ? 'outage' : 'batch';
    // A key whose quota is spent when the batch starts is worth waiting for.
    return destination?.credential ? 'single' : 'unproven';
  }
}
