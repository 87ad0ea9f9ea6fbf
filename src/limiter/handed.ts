import type { Claim } from './claim.js';
import { afterMicrotasks } from './runtime.js';

// A caller that was handed a permit may stall before it sends. So the permit is marked as having left
// only after all that the caller does without yielding, and one that ends by then needs no mark at all.

const handed: Claim[] = [];
let scheduled = false;

export function markSoon(claim: Claim): void {
  claim.handedIndex = handed.push(claim) - 1;
  if (scheduled) return;
  scheduled = true;
  afterMicrotasks(markAll);
}

export function unmark(claim: Claim): void {
  if (claim.handedIndex < 0) return;
  const last = handed.pop() as Claim;
  if (last !== claim) {
    handed[claim.handedIndex] = last;
    last.handedIndex = claim.handedIndex;
  }
  claim.handedIndex = -1;
}

function markAll(): void {
  scheduled = false;
  const claims = handed.splice(0);
  for (const claim of claims) claim.handedIndex = -1;
  for (const claim of claims) claim.left(claim.call.use === 'manual' ? 'sent' : 'call');
}
