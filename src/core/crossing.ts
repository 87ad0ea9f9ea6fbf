// Rules cross, so a call that has to wait in one scope gives back what it took from the others.
import type { CallSpec } from './grant.js';

/** How long a call may keep its narrow scopes while it waits for the shared one, which their other calls need too. */
const SHARED_KEEP_MS = 1000;
const FIRST_KEEP_MS = 25;
const GROWTH = 4;
const OVERDUE_SETBACKS = 2;

export interface Crossing {
  /** The scope that blocks the call is the shared one. */
  atShared: boolean;
  /** The least time for which the first call there must wait. */
  waitMs: number;
  /** How often the call has given its reservations back although it might have kept them, or while overdue. */
  setbacks: number;
}

/**
 * For how long a blocked call may keep what it holds; 0 to give it back now. Two scopes that are never free at the
 * same moment would starve a call that never kept anything, so the time grows with each setback.
 *
 * Only a call that took its scopes in their fixed order may keep them, so two never wait for each other.
 */
export function keepMs({ atShared, waitMs, setbacks }: Crossing): number {
  const earnedMs = setbacks > 0 ? FIRST_KEEP_MS * GROWTH ** (setbacks - 1) : 0;
  const allowedMs = Math.max(earnedMs, atShared ? SHARED_KEEP_MS : 0);
  return waitMs <= allowedMs ? allowedMs : 0;
}

/**
 * Each try costs a call up to two turns in each of two scopes. So the flow of one that is overdue has the next
 * turn in the scopes that it asks, and the call is set back whenever it has to give a reservation back.
 */
export function isOverdue(setbacks: number): boolean {
  return setbacks >= OVERDUE_SETBACKS;
}

/** Whether a blocked call must give back a scope that `other` needs. It would go first with what it kept. */
export function mustYield(keeper: CallSpec, other: CallSpec): boolean {
  return other.priority > keeper.priority;
}
