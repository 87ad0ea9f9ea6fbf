import type { Limit } from '../../core/limits.js';
import type { StoreSource } from '../../stores/open.js';
import { type Call, neverFits } from '../call.js';
import { closedError, refusedAfter } from '../errors.js';
import { declareLimits, type Settings } from '../options.js';
import { type Context, createContext } from './context.js';
import type { KeyAdmission } from './key-admission.js';
import { Membership } from './membership.js';
import type { Scope } from './scope.js';
import { findMembership, withdrawMembership } from './sharing.js';
import type { ScopeSpec, Specs } from './specs.js';
import type { Waiter } from './wait-queue.js';

/** One limiter's way to its scopes, which other limiters of this thread may be using too. */
export class Scopes {
  readonly context: Context;
  /** Aborts at `close`. */
  readonly closing: AbortSignal;

  readonly #source: StoreSource;
  readonly #closer = new AbortController();
  #membership: Membership;
  /** The one that it left at `setLimits`, where calls of its own may still be in flight. */
  #former: Membership | undefined;
  #closed = false;
  #hasNewLimits = false;

  constructor(settings: Settings, source: StoreSource) {
    this.context = createContext(settings, source.store);
    this.closing = this.#closer.signal;
    this.#source = source;
    this.#membership = findMembership(this.context, () => new Membership(this.context, source.borrow()));
    this.#membership.add(this.context);
  }

  get shared(): Scope {
    return this.#membership.shared;
  }

  get specs(): Specs {
    return this.#membership.specs;
  }

  get admission(): KeyAdmission {
    return this.#membership.admission;
  }

  get all(): Scope[] {
    return this.#membership.all;
  }

  get narrowWaits(): number {
    return this.#membership.narrowWaits;
  }

  find(spec: ScopeSpec): Scope | undefined {
    return this.#membership.find(spec);
  }

  /** The first of `specs` in which calls have been told to wait. */
  firstBusy(specs: readonly ScopeSpec[]): ScopeSpec | undefined {
    return specs.find((spec) => this.find(spec)?.queue.held);
  }

  /** Use the scope in the same tick: an idle one may be dropped, and only a sync tidies a new one away. */
  open(spec: ScopeSpec): Scope {
    return this.#membership.open(spec);
  }

  /** Throws if the call was aborted, the limiter closed, or `setLimits` made it too large while it was in no queue. */
  check(call?: Call): void {
    if (call?.signal?.aborted) throw call.signal.reason;
    if (this.#closed) throw closedError(this.context.settings.name);
    const tooLarge = call && this.#hasNewLimits && neverFits(call, this.context.settings.limits);
    if (tooLarge) throw tooLarge;
  }

  /** Rejects each waiting call of this limiter for which `errorFor` gives an error. */
  rejectEach(errorFor: (waiter: Waiter) => unknown): void {
    for (const { queue } of this.all) queue.rejectEach((waiter) => this.#isOwn(waiter) && errorFor(waiter));
  }

  /** Changes the limits of the shared scope, for this limiter alone. */
  setLimits(limits: readonly Limit[]): void {
    this.check();
    if (this.#membership.limiters > 1) this.#moveOut();
    withdrawMembership(this.#membership);
    declareLimits(this.context.settings, limits);
    this.#hasNewLimits = true;
    this.#membership.setLimits(limits);
  }

  async flush(): Promise<void> {
    await this.context.handOvers.flush();
    const scopes = [...this.all, ...(this.#former?.all ?? [])];
    await Promise.all(scopes.map((scope) => scope.flush())).catch((error) => {
      throw refusedAfter('What has happened here could not be stored', error);
    });
  }

  async close(): Promise<void> {
    const { context, shared } = this;
    const membership = this.#membership;
    if (!this.#closed) membership.remove(context);
    if (membership.limiters === 0) withdrawMembership(membership);
    this.#closed = true;
    this.#closer.abort();
    // A call of this tick has not had its sync yet, and may not have to wait at all.
    if (shared.queue.size > shared.queue.held) shared.requestSync('urgent');
    this.rejectEach(() => closedError(context.settings.name));
    await context.handOvers.flush();
    await Promise.all([membership.tidy(), this.#former?.tidy()]);
  }

  /** Becomes a member of its own. Its waiting calls come along, and those in flight end where they began. */
  #moveOut(): void {
    const { context, all, shared } = this;
    this.#former = this.#membership;
    this.#former.remove(context);
    this.#membership = new Membership(context, this.#source.borrow());
    this.#membership.add(context);
    shared.session.revoke();
    for (const { queue, spec } of all) {
      const next = queue.inTurn();
      for (let waiter = next(); waiter; waiter = next()) if (this.#isOwn(waiter)) waiter.request.moveTo(spec);
    }
  }

  #isOwn({ request }: Waiter): boolean {
    return request.context === this.context;
  }
}
