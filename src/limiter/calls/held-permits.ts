// Under `paceline/register`, the request that a program makes with a permit from `acquire` is limited as well.
// Nothing ties the two, so it would wait for the very slot that its permit holds. It takes that slot over instead.
import type { Store } from '../../stores/store.js';
import { OuterCall } from '../acquire/outer-call.js';
import type { CallPermit } from '../acquire/permit.js';
import type { Router } from '../acquire/router.js';
import type { Call } from '../call.js';
import { WeakValues } from '../support/weak-values.js';
import { NOT_NESTED } from './context.js';

class HeldPermit extends OuterCall {
  constructor(
    readonly ofQuota: HeldPermits,
    readonly permit: CallPermit,
    call: Call,
  ) {
    super(call, permit);
  }

  /** The request's scopes were not known when this permit was chosen, so the slot of one may be another permit's. */
  override vacate({ key }: { key: string | undefined }): boolean {
    for (const held of [this, ...this.ofQuota.lenders]) {
      const slot = held.permit.reservations.find(({ scope, holdsSlot }) => holdsSlot && scope.key === key);
      if (!slot) continue;
      held.isReplaced = true;
      return slot.vacate(true);
    }
    return false;
  }

  /** It takes no slot back, since a request of its own may be waiting under another permit. */
  override takeSlot(): boolean {
    return false;
  }
}

/** The unreleased permits of one quota. A program need never release one. */
class HeldPermits {
  /** Those with a slot to lend. They are kept even if the program has dropped them, or their slots would be lost. */
  lenders: HeldPermit[] = [];
  /** Those whose slots have been taken. Each lasts only as long as its permit. */
  readonly #emptied = new WeakValues<number, HeldPermit>();
  readonly #byPermit = new WeakMap<CallPermit, HeldPermit>();
  #lastKey = 0;

  add(call: Call, permit: CallPermit): void {
    this.#tidy();
    this.lenders.push(new HeldPermit(this, permit, call));
  }

  /** One that has no slot left still gives a request its turn. */
  choose(): HeldPermit | undefined {
    this.#tidy();
    return (
      this.lenders.find(({ permit }) => permit.holdsSlot) ??
      this.#emptied.dropUntil(({ permit }) => !permit.hasEnded) ??
      this.lenders[0]
    );
  }

  #tidy(): void {
    const unreleased = this.lenders.filter(({ permit }) => !permit.hasEnded);
    this.lenders = [];
    for (const held of unreleased) {
      // A slot that `setLimits` has stopped counting may count again.
      if (held.permit.holdsSlot || !held.isReplaced) this.lenders.push(held);
      else {
        this.#byPermit.set(held.permit, held);
        this.#emptied.set(++this.#lastKey, held);
      }
    }
  }
}

const quotas = new WeakMap<Store | Router, Map<string | undefined, HeldPermits>>();

/** What the permits of a quota last as long as. A private limiter's store would not do, since their reports keep it. */
function ownerOf(router: Router): Store | Router {
  const { settings, store } = router.context;
  return settings.name === undefined && settings.store === undefined ? router : store;
}

export function lendSlot(router: Router, call: Call, permit: CallPermit): void {
  // The permit may be for a request that the preload cannot see, so no other may cancel its charge.
  permit.isSpent = true;
  const { name } = router.context.settings;
  const byName = quotas.get(ownerOf(router)) ?? new Map<string | undefined, HeldPermits>();
  const held = byName.get(name) ?? new HeldPermits();
  quotas.set(ownerOf(router), byName.set(name, held));
  held.add(call, permit);
}

/** `request`, as a call inside a held permit of its quota. */
export function borrowSlot(router: Router, request: Call): Call {
  if (request.nesting?.outer) return request;
  const outer = quotas.get(ownerOf(router))?.get(router.context.settings.name)?.choose();
  return outer ? { ...request, nesting: { ...(request.nesting ?? NOT_NESTED), outer } } : request;
}
