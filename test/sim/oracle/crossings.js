import { isPool, SHARED } from '../scopes.js';
import { endOf, reactionMs, union } from './time.js';

// A call that needs several scopes takes room in some before it finds another in its way. It may keep that room
// for a bounded time, and must then give it back.

const SHARED_KEEP_MS = 1000;
const FIRST_KEEP_MS = 25;
const GROWTH = 4;

/**
 * `{ call, scope, fromMs, toMs, keepMs }` of each time that `scope` held up a call with other scopes. Within that
 * span, the call may be in the way of others for `keepMs` and the time to give back what it took.
 */
export function blocksOf({ scenario }, waits, heldSpans, attemptsIn) {
  if (!scenario.rules && !scenario.headroom) return [];
  return waits.flatMap(({ call, scopes, fromMs, toMs }) => {
    if (scopes.length === 1) return [];
    const during = (atMs) => atMs >= fromMs && atMs <= toMs;
    const spansIn = (scope) =>
      heldSpans(scope, call).filter(([startMs, endMs]) => startMs <= toMs && endMs >= fromMs);
    // The moments at which it may have been granted a scope, and so have gone on to be set back in another.
    const chancesIn = (scope) =>
      [
        ...spansIn(scope).map(([, endMs]) => endMs),
        ...(attemptsIn.get(scope) ?? []).map(({ handedMs }) => handedMs),
      ].filter(during);
    const chances = scopes.flatMap(chancesIn);
    return scopes.flatMap((scope) => {
      const own = chancesIn(scope).sort((a, b) => a - b);
      const elsewhere = union(scopes.filter((other) => other !== scope).flatMap(spansIn));
      return spansIn(scope).flatMap(([startMs, endMs]) => {
        const edges = [
          Math.max(startMs, fromMs),
          ...own.filter((atMs) => atMs > startMs && atMs < endMs),
          Math.min(endMs, toMs),
        ];
        return edges.slice(1).map((untilMs, i) => {
          // It may come here only once the others have let it pass, and have been set back there by then.
          const comesMs = Math.min(endOf(elsewhere, edges[i]), untilMs);
          const setbacks = chances.filter((atMs) => atMs <= comesMs).length;
          const earnedMs = setbacks > 0 ? FIRST_KEEP_MS * GROWTH ** (setbacks - 1) : 0;
          const keepMs = Math.max(earnedMs, scope === SHARED ? SHARED_KEEP_MS : 0);
          return { call, scope, fromMs: edges[i], toMs: untilMs, keepMs };
        });
      });
    });
  });
}

/**
 * Whether the call of a block can be in the way of `other`. Without rules, all wait for the same shared limits, except
 * that a call with priority may use the headroom. Its own process makes way for it, and another does not see it.
 */
export function concerns({ rules }, { call, scope }, other) {
  if (rules) return call !== other;
  return scope === SHARED && call.priority <= 0 && other?.priority > 0 && other.process !== call.process;
}

/** How long it takes a call to find a scope in its way and give the others back, and another call to notice. */
export function giveBackMs(scenario) {
  return 2 + scenario.lateMs + reactionMs(scenario);
}

/** Whether the call of a block can keep something that `wait` needs. A pool is asked after the shared scope. */
export function mayKeepFrom({ call, scope }, { scopes }) {
  const mayKeep = (each) => each !== scope && (each !== SHARED || isPool(scope));
  return call.scopes.some((each) => mayKeep(each) && scopes.includes(each));
}
