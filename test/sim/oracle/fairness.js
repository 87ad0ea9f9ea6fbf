import { isListed, limitsIn } from '../scopes.js';
import { leadMs } from './time.js';

const MAX_TURN_CALLS = 8;

/** Flows take turns, and a call that needs two scopes is not starved by those that need one. See contests.js. */
export function checkFairness({ world, scenario }, { check, call, rivals }) {
  const handedMs = ({ attempts }) => attempts[0]?.handedMs ?? Infinity;
  const counts = rivals.map(({ calls }) => calls.filter((each) => handedMs(each) < handedMs(call)).length);
  const mostOf = ({ calls, most, capacity = 1 }) =>
    most * Math.max(1, callsPerTurn(scenario, call, calls[0]) / capacity);
  if (rivals.every((rival, i) => counts[i] >= mostOf(rival)))
    world.fail(
      check,
      `Call ${call.id} went at ${handedMs(call)}, after ${counts.join(' and ')} of its rivals.`,
    );
}

/** On a remote store, another process's turn covers the calls that a rule's limit allows in half its lead. */
function callsPerTurn(scenario, call, rival) {
  if (rival.process === call.process) return 1;
  const turns = call.scopes
    .filter((scope) => isListed(scope) && rival.scopes.includes(scope))
    .flatMap((scope) => limitsIn(scenario, scope))
    .filter(({ unit, windowMs }) => unit === 'requests' && windowMs > 0)
    .map(({ amount, windowMs }) => Math.ceil((leadMs(scenario) / 2) * (amount / windowMs)));
  return Math.min(MAX_TURN_CALLS, Math.max(1, ...turns));
}
