import { isStillGood } from '../core/admission.js';
import type { Claim } from './claim.js';
import type { Call } from './context.js';
import type { Gate } from './gate.js';
import type { Quota } from './quota.js';
import { lastLookMs } from './timing.js';

// A call's way through the gates: its pool's, its key's, then the shared one.

/** Whether the shared gate is the only one in a call's way. */
export function isDirect({ settings }: Quota, { key, pool }: Call): boolean {
  return key === undefined && pool === undefined && !settings.perKey;
}

/** Waits for a permit that may be used at once. `first` is one that the shared gate has just granted. */
export async function acquire(quota: Quota, call: Call, first?: Claim): Promise<Claim> {
  const { clock } = quota;
  const deadlineMs = call.maxWaitMs === Infinity ? Infinity : clock.now() + call.maxWaitMs;
  for (let again = false; ; again = true) {
    const rest = (): Call =>
      again || deadlineMs < Infinity
        ? { ...call, again, maxWaitMs: Math.max(0, deadlineMs - clock.now()) }
        : call;
    const parked: Claim[] = [];
    let last: Claim | undefined;
    try {
      for (const open of routeOf(quota, call)) {
        quota.check(call);
        if (last) {
          // It stays unsent meanwhile, so that calls cannot bunch up behind the next gate.
          last.gate.parked++;
          parked.push(last);
        }
        const gate = open();
        const claim = (!again && first) || gate.takeNow(rest()) || (await gate.enqueue(rest()));
        claim.earlier = last;
        last = claim;
        if (claim.earlyMs > 0) await waitUntilUsable(quota, claim);
      }
      const good = parked.length === 0 || (await areStillGood(parked, rest()));
      if (call.signal?.aborted) throw call.signal.reason;
      if (good && last?.isUsable && !skippedPool(quota, call, [...parked, last])) return last;
      last?.cancel();
    } catch (error) {
      (last ?? first)?.cancel();
      throw error;
    } finally {
      for (const { gate } of parked) gate.unpark();
    }
  }
}

/** Gates are looked up as they are reached, because idle ones are dropped. */
function routeOf(quota: Quota, { key, pool }: Call): (() => Gate)[] {
  // Calls that give no key share one, so that leaving it out lifts no limit.
  const ownKey = key ?? (quota.settings.perKey?.length ? '' : undefined);
  const route = [() => quota.shared];
  if (ownKey !== undefined) route.unshift(() => quota.gateOf(ownKey));
  if (pool !== undefined && quota.pooled) route.unshift(() => quota.poolGate(key, pool));
  return route;
}

/** Whether the call has just found out that the server keeps pools, and so must ask its own first. */
function skippedPool(quota: Quota, { pool }: Call, claims: readonly Claim[]): boolean {
  if (pool === undefined || claims[0]?.gate.role === 'pool') return false;
  const pooled = claims.some(({ gate }) => gate.seat.view?.record.pools);
  quota.pooled ||= pooled;
  return pooled;
}

/** Holds a permit that was booked ahead. A last look finds a pause that another process stored meanwhile. */
async function waitUntilUsable(
  { alarms, clock, store }: Quota,
  { gate, call, usableLocalMs }: Claim,
): Promise<void> {
  const lookAtMs = usableLocalMs - lastLookMs(store);
  if (lookAtMs > clock.now()) {
    await alarms.sleepUntil(lookAtMs, call.signal);
    void gate.seat.lookForPause();
  }
  await alarms.sleepUntil(usableLocalMs, call.signal);
}

/** A pause may have been heard, or a permit may have lapsed, while the call waited at a later gate. */
async function areStillGood(claims: readonly Claim[], call: Call): Promise<boolean> {
  const looks = claims.map(({ gate, grant }) =>
    gate.ask((record, _, nowMs) => isStillGood(record, grant, nowMs), call, true),
  );
  return (await Promise.all(looks)).every(Boolean) && claims.every(({ isCurrent }) => isCurrent);
}
