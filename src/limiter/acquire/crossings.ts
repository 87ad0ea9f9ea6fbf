import type { Call } from '../call.js';
import type { Context } from '../scope/context.js';
import type { Scope } from '../scope/scope.js';
import type { ScopeSpec } from '../scope/specs.js';
import { Cohort } from './cohort.js';

/** A call that needs several scopes, and waits in one of them holding nothing. */
export interface Crosser {
  readonly ticket: number;
  moveTo(spec: ScopeSpec): void;
}

/** A blocked call that keeps its reservations. */
export interface Keeper {
  /** Gives them back if `call`, which needs one of their scopes, has a higher priority. */
  yieldTo(call: Call): void;
}

/** Names the calls that need all of `specs`, and wait in the scope of `key`. */
export function groupOf(specs: readonly ScopeSpec[], key: string | undefined): string {
  return JSON.stringify([key, ...specs.map((spec) => spec.key)]);
}

/** Names the calls that need all of `specs`, and of which none may overtake another. */
export function cohortOf(specs: readonly ScopeSpec[], { priority, tags }: Call, fairBy: string): string {
  return JSON.stringify([priority, tags.get(fairBy)?.value, ...specs.map((spec) => spec.key)]);
}

/** What the calls of one limiter that need several scopes know of each other. */
export class Crossings {
  /** The scopes of which a blocked call keeps a reservation. Only one at a time may. */
  readonly kept = new Map<Scope, Keeper>();
  readonly #groups = new Map<string, Set<Crosser>>();
  readonly cohorts = new Map<string, Cohort>();

  openCohort(name: string, context: Context): Cohort {
    const cohort = this.cohorts.get(name) ?? new Cohort(name, context, () => this.cohorts.delete(name));
    this.cohorts.set(name, cohort);
    return cohort;
  }

  join(group: string, crosser: Crosser): void {
    this.#groups.set(group, (this.#groups.get(group) ?? new Set()).add(crosser));
  }

  leave(group: string, crosser: Crosser): void {
    const members = this.#groups.get(group);
    if (members?.delete(crosser) && members.size === 0) this.#groups.delete(group);
  }

  /**
   * One of a group has been blocked in another scope, and so would all the rest be. They follow it at once, or each
   * would take a reservation only to give it back.
   */
  moveAll(group: string, spec: ScopeSpec): void {
    const members = [...(this.#groups.get(group) ?? [])];
    for (const member of members.sort((a, b) => a.ticket - b.ticket)) member.moveTo(spec);
  }
}
