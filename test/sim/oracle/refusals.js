import { byScope } from '../scopes.js';
import { concerns, giveBackMs, mayKeepFrom } from './crossings.js';
import { excusesOf } from './excuses.js';
import { obstaclesOf, permitWaits } from './idleness.js';
import { declaredIn, fullSpans, usersByScope } from './room.js';
import { latenessMs, overlaps, POLL_MS, reactionMs, stepsOf } from './time.js';
import { waitsOf } from './waits.js';

/** Never idle, for a call that will not wait long: it is refused only if something is in its way. */
export function checkRefusals(run) {
  const { scenario, calls, world } = run;
  const refused = calls.filter(wasRefused);
  if (refused.length === 0) return;
  // The room may be kept for a call that is handed its permit a moment later.
  const reachMs = latenessMs(scenario, 4) + reactionMs(scenario);
  const waits = calls.flatMap((call) =>
    waitsOf(call).map(([fromMs, toMs]) => ({ call, fromMs, toMs: toMs + reachMs })),
  );
  const [attemptsIn, waitsIn] = [usersByScope(run), byScope(waits, ({ call }) => call.scopes)];
  const excusesIn = byScope(excusesOf(run), ({ scope }) => [scope]);

  const heldUp = new Set();
  for (const [scope, own] of byScope(refused, ({ scopes }) => scopes)) {
    const full = fullSpans(run, declaredIn(run, scope), attemptsIn.get(scope) ?? [], waitsIn.get(scope));
    for (const call of own) {
      const excuses = (excusesIn.get(scope) ?? []).filter(({ departed }) => departed !== call);
      const pollMs = POLL_MS[stepsOf(call) > 1 ? 'key' : 'shared'];
      const spans = [...full, ...excuses.map(({ fromMs, toMs }) => [fromMs, toMs + pollMs])];
      if (overlaps(spans, [call.startedMs - reachMs, call.endedMs + reachMs])) heldUp.add(call);
    }
  }
  for (const { id, endedMs } of refused.filter((call) => !heldUp.has(call) && !wasKept(run, call, reachMs)))
    world.fail('refused', `Call ${id} was refused at ${endedMs}, with nothing in its way.`);
}

/** Whether a call that was held up elsewhere may have had the room just then. */
function wasKept(run, call, reachMs) {
  const { blocks } = obstaclesOf(
    run,
    run.calls.flatMap((each) => permitWaits(run, each)),
  );
  const spans = blocks
    .filter((block) => concerns(run.scenario, block, call))
    .map((block) => {
      const keeps = block.keepMs > 0 && mayKeepFrom(block, call);
      return [block.fromMs, (keeps ? block.toMs : block.fromMs) + giveBackMs(run.scenario)];
    });
  return overlaps(spans, [call.startedMs - reachMs, call.endedMs + reachMs]);
}

function wasRefused({ error, attempts, thread }) {
  const isRefusal = error === 'no permit' || (error?.name === 'RateLimited' && error.reason !== 'closed');
  return isRefusal && attempts.length === 0 && !thread.isDead;
}
