import type { Amounts } from '../../core/cost.js';
import type { Call, Outer } from '../call.js';
import type { CallPermit } from './permit.js';
import { Seniority } from './seniority.js';

/**
 * A call whose function is running, and may make calls of the same quota. Its slot is theirs while they wait or run,
 * so they never wait for it. The first HTTP request among them takes its place, so one request is charged once.
 */
export class OuterCall implements Outer {
  readonly seniority: Outer['seniority'];
  /** An HTTP request has taken its place. */
  isReplaced = false;
  /** An inner call has used up its retries, which must not be multiplied. */
  hasGivenUp = false;
  // Both are dropped when its function ends, or a call that starts the next would keep all earlier ones in memory.
  #call: Call | undefined;
  #permit: CallPermit | undefined;
  #parent: OuterCall | undefined;
  #hasCost = true;
  #afterEnd: (() => void) | undefined;
  /** The inner calls that may yet need its slot: those that wait, and those whose own functions are running. */
  #claimants = 0;

  constructor(call: Call, permit: CallPermit) {
    this.#parent = call.nesting?.outer as OuterCall | undefined;
    this.seniority = this.#parent?.seniority ?? new Seniority(permit.ticket);
    this.#call = call;
    this.#permit = permit;
    if (this.#parent) this.#parent.#addClaimants(1);
  }

  /** Gives the first inner request its stated cost, less requests, which that one counts for itself. */
  takeCost(): Readonly<Amounts> | undefined {
    if (!this.#hasCost || this.#permit?.isSpent || !this.#call?.stated) return undefined;
    this.#hasCost = false;
    const { requests, ...others } = this.#call.stated;
    return others;
  }

  onInnerStart(isRequest: boolean): void {
    this.isReplaced ||= isRequest;
    this.#addClaimants(1);
  }

  vacate({ key }: { key: string | undefined }): boolean {
    const reservation = this.#permit?.reservations.find(({ scope }) => scope.key === key);
    return reservation?.vacate(this.#keepsCharge) ?? false;
  }

  onInnerWait(isOneOfMany: boolean): void {
    this.#vacateAll();
    for (let outer: OuterCall | undefined = this; outer; outer = outer.#parent) outer.#permit?.limitMargin();
    this.#call?.watcher?.onInnerWait(!isOneOfMany);
  }

  onInnerHold(isRequest: boolean): void {
    this.isReplaced ||= isRequest;
    this.onInnerWait(true);
  }

  onInnerEnd(successor: Parameters<Outer['onInnerEnd']>[0]): void {
    this.#addClaimants(-1);
    this.#vacateAll();
    if (this.#permit && !this.#keepsCharge) this.#permit.successor ??= successor;
    this.#call?.watcher?.onInnerWait(false);
  }

  takeSlot(scope: object): boolean {
    if (this.#claimants > 0 || !this.#permit || this.#permit.hasEnded) return false;
    return this.#permit.reservations.find((each) => each.scope === scope)?.takeSlot() ?? false;
  }

  onInnerGiveUp(): void {
    for (let outer: OuterCall | undefined = this; outer; outer = outer.#parent) outer.hasGivenUp = true;
  }

  afterEnd(callback: () => void): void {
    if (this.#permit) this.#afterEnd = callback;
    else callback();
  }

  /** Its function has settled. The inner calls that outlive it pass to the call around it, which may await them. */
  end(): void {
    this.#call = this.#permit = undefined;
    this.#parent = this.#running;
    this.#addClaimants(this.#claimants - 1);
    this.#afterEnd?.();
  }

  /** This call, or once it has ended the nearest around it that has not. */
  get #running(): OuterCall | undefined {
    let outer: OuterCall | undefined = this;
    while (outer && !outer.#permit) outer = outer.#parent;
    return outer;
  }

  get #keepsCharge(): boolean {
    return !this.isReplaced || this.#permit?.isSpent === true;
  }

  #addClaimants(count: number): void {
    const outer = this.#running;
    if (outer) outer.#claimants += count;
  }

  #vacateAll(): void {
    const outer = this.#running;
    if (!outer) return;
    for (const reservation of outer.#permit?.reservations ?? []) reservation.vacate(outer.#keepsCharge);
  }
}
