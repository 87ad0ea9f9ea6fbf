import { hearBudgets } from '../core/allowance.js';
import type { Answer } from '../core/answer.js';

import { slowDown } from '../core/pace.js';
import { endProbe, hearRefusal, MAX_SERVER_WAIT_MS, pausesAll } from '../core/pause.js';
import { countSuccess } from './arrival.js';
import type { Claim } from './claim.js';
import type { Gate } from './gate.js';
import { type Edit, noteOf } from './notes.js';

// Takes what a server said to the records that it concerns.

const MAX_POOLS_LISTED = 16;

/** Records an answer to the call that holds `permit`. */
export function hear(permit: Claim, answer: Answer): void {
  const claims = permit.chain;
  // What a call with a key hears concerns that key alone.
  const home = (claims.find(({ gate }) => gate.role === 'key') ?? permit).gate;
  const pool = answer.pool === undefined ? undefined : home.context.poolGate(permit.call.key, answer.pool);
  const budgetGate = pool ?? home;
  const pauseGate = answer.budgets?.some(({ remaining }) => remaining === 0) ? budgetGate : home;

  if (pausesAll(answer))
    pause(pauseGate, answer, claims.find(({ gate }) => gate === pauseGate)?.grant.incident);
  if (answer.pool !== undefined) markPooled(home, answer.pool, answer);
  for (const claim of claims) {
    if (claim.takeAnswer()) conclude(claim, claim.gate === budgetGate ? answer : { kind: answer.kind });
  }
  // The call was expected to draw on another pool, or on none.
  if (pool && !claims.some(({ gate }) => gate === pool)) {
    const { cost } = permit.grant;
    pool.seat.tell((record, heardAtMs) =>
      hearBudgets(record, answer, { cost, grantedAtMs: -Infinity, heardAtMs, limits: home.seat.limits }),
    );
    pool.poke();
  }
  for (const { gate } of claims) gate.poke();
  if (pausesAll(answer)) pauseGate.pump();
}

/** Records that a call ended with no answer to read. */
export function hearNothing(claim: Claim): void {
  conclude(claim, undefined);
}

function conclude(claim: Claim, answer: Answer | undefined): void {
  const { gate, grant } = claim;
  const { cost, atMs, incident, probe, reports } = grant;
  gate.seat.tell((record, heardAtMs, nowMs) => {
    if (probe) endProbe(record, incident, true);
    if (reports)
      hearBudgets(record, answer, { cost, grantedAtMs: atMs, heardAtMs, limits: gate.seat.limits });
    if (answer?.kind === 'ok') countSuccess(record, claim, nowMs);
  });
  if (answer?.budgets?.length) gate.hurry();
}

function pause(gate: Gate, answer: Answer, incident = Infinity): void {
  const { seat, context } = gate;
  const { settings, identity } = context;
  const jitter = settings.random();
  let waitMs = 0;
  // Permits that this process has been granted and not used yet must not go either.
  seat.generation++;
  const edit: Edit = (record, heardAtMs, nowMs) => {
    const isNews = incident >= record.incident;
    const repeated = record.throttle !== undefined;
    waitMs = hearRefusal(record, { answer, incident, heardAtMs, jitter, by: identity });
    if (settings.adaptive && isNews && answer.waitMs === undefined)
      slowDown(record, seat.texts, repeated, nowMs);
  };
  const done = (): void => {
    if (waitMs > 0) context.emit({ type: 'pause', waitMs, cause: answer.cause ?? 'retryIf' });
  };
  seat.notes.post(noteOf(edit, { done }));
  gate.hurry();
}

/** Tells every process that calls here must ask their pool first, for as long as the pool has news. */
function markPooled(home: Gate, pool: string, answer: Answer): void {
  const resets = (answer.budgets ?? []).map(({ resetInMs }) => resetInMs || 0);
  const keepMs = Math.ceil(Math.min(Math.max(0, ...resets), MAX_SERVER_WAIT_MS));
  home.seat.tell((record, heardAtMs) => {
    if (!record.pools?.includes(pool))
      record.pools = [...(record.pools ?? []), pool].slice(-MAX_POOLS_LISTED);
    record.owedUntilMs = Math.max(record.owedUntilMs, heardAtMs + keepMs);
  });
}
