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

/** Waits for a permit that may be used at once. */
export function acquire(quota: Quota, call: Call): Promise<Claim> {
  return keyOf(quota, call) === undefined
    ? passGates(quota, call)
    : withPermit(quota, call, (permit) => permit);
}

/**
 * Like `acquire(…).then(use)`. But a promise that has waited long is in the old generation, and if it
 * resolved to the permit it would carry the key's whole gate there.
 */
export function withPermit<T>(quota: Quota, call: Call, use: (permit: Claim) => T | Promise<T>): Promise<T> {
  const turn = quota.turnstile.enter(call);
  return turn ? turn.then(() => passInside(quota, call, use)) : passInside(quota, call, use);
}

/** Calls that give no key share one, so that leaving it out lifts no limit. */
function keyOf({ settings }: Quota, { key }: Call): string | undefined {
  return key ?? (settings.perKey?.length ? '' : undefined);
}

function passInside<T>(quota: Quota, call: Call, use: (permit: Claim) => T | Promise<T>): Promise<T> {
  let inside = true;
  const leave = (): void => {
    if (inside) quota.turnstile.leave();
    inside = false;
  };
  const onHeldByKey = (): void => {
    leave();
    call.onHeldByKey?.();
  };
  const passed = passGates(quota, { ...call, onHeldByKey });
  passed.then(leave, leave);
  return passed.then(use);
}

async function passGates(quota: Quota, call: Call): Promise<Claim> {
  const deadlineMs = call.maxWaitMs === Infinity ? Infinity : quota.clock.now() + call.maxWaitMs;
  for (let again = call.again; ; again = true) {
    // Before a gate is made for it, which only an update would tidy away.
    quota.check(call);
    let last: Claim | undefined;
    try {
      for (let gate = nextGate(quota, call, last); gate; gate = nextGate(quota, call, last)) {
        const rest = restOf(quota, call, deadlineMs, again);
        const claim = gate.takeNow(rest) ?? (await gate.enqueue(rest));
        claim.earlier = last;
        last = claim;
        // It stays unsent while the call waits further on, so that calls cannot bunch up behind the next gate.
        if (gate !== quota.shared) gate.parked++;
        if (claim.earlyMs > 0) await waitUntilUsable(quota, claim);
        if (gate !== quota.shared) quota.check(call);
      }
      const permit = last as Claim;
      const good =
        !permit.earlier || (await isStillGoodAt(permit.earlier, restOf(quota, call, deadlineMs, again)));
      if (call.signal?.aborted) throw call.signal.reason;
      if (good && permit.isUsable && !skippedPool(quota, permit)) return permit;
      permit.cancel();
    } catch (error) {
      last?.cancel();
      throw error;
    } finally {
      for (let claim = last; claim; claim = claim.earlier)
        if (claim.gate !== quota.shared) claim.gate.unpark();
    }
  }
}

/** For a permit that was granted, and could not be used at the very moment of its hand-over. */
export async function reacquire(quota: Quota, permit: Claim): Promise<Claim> {
  if (permit.earlyMs > 0) await waitUntilUsable(quota, permit);
  if (permit.isUsable) return permit;
  permit.cancel();
  return acquire(quota, { ...permit.call, again: true });
}

/** The gate after the one that granted `last`. Gates are looked up as they are reached: idle ones are dropped. */
function nextGate(quota: Quota, call: Call, last: Claim | undefined): Gate | undefined {
  const passed = last?.gate.role;
  if (passed === 'shared') return undefined;

  if (!passed && call.pool !== undefined && quota.pooled) return quota.poolGate(call.key, call.pool);
  return passed === 'key' ? quota.shared : quota.gateOf(keyOf(quota, call));
}

/** `call`, with what is left of its `maxWait`. */
function restOf({ clock }: Quota, call: Call, deadlineMs: number, again: boolean): Call {
  if (again === call.again && deadlineMs === Infinity) return call;
  return { ...call, again, maxWaitMs: Math.max(0, deadlineMs - clock.now()) };
}

/** Whether the call has just found out that the server keeps pools, and so must ask its own first. */
function skippedPool(quota: Quota, permit: Claim): boolean {
  if (permit.call.pool === undefined) return false;
  const { chain } = permit;
  const pooled = chain.at(-1)?.gate.role !== 'pool' && chain.some(({ gate }) => gate.seat.view?.record.pools);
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
function isStillGoodAt({ gate, grant, earlier }: Claim, call: Call): Promise<boolean> {
  const look = gate.ask((record, _, nowMs) => isStillGood(record, grant, nowMs), call, true);
  return earlier
    ? Promise.all([look, isStillGoodAt(earlier, call)]).then((looks) => looks.every(Boolean))
    : look;
}
