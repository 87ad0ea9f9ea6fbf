import { withAnswers, withJobs, withMap, withOptions, withRetry } from './breakage.js';

// Canaries for finishing the job, in the form of those in canaries.js.

/** If a call of the first burst is accepted only after the pause, a refusal that comes right after it states 30 s. */
const withLongPauseAfterStraggler = (library) => {
  let phase = 'burst';
  let lastWasStraggler = false;
  return withJobs((job) => ({
    async attempt(permit) {
      if (phase === 'pause') phase = 'paced';
      const isOfBurst = phase === 'burst';
      const outcome = await job.attempt(permit);
      const { kind } = outcome.answer;
      if (kind === 'throttled' && lastWasStraggler) outcome.answer = { kind, waitMs: 30_000 };
      if (kind === 'throttled' && phase === 'burst') phase = 'pause';
      lastWasStraggler = kind === 'ok' && isOfBurst && phase === 'paced';
      return outcome;
    },
  }))(library);
};

const is =
  (wanted) =>
  ({ ordeal }) =>
    ordeal === wanted;
const overloadsCalls = ({ ordeal, calls, server }) =>
  ordeal === 'overload' && calls.length > 0 && server.real.amount < 10;
const failsRetries = ({ retries, server, batches }) =>
  retries === undefined && server.episodes[0]?.toMs === Infinity && batches.length === 0;

export const ORDEAL_CANARIES = [
  ['no pace follows a refusal', 'refusals', withOptions(() => ({ adaptive: false })), overloadsCalls],
  ['a call that is refused is not tried again', 'dropped', withRetry({ retries: 0 }), is('overload')],
  ['a batch gives up in an outage', 'dropped', withRetry({ retries: 0 }), is('outage')],
  [
    'each pause is five times too long',
    'slow',
    withAnswers((answer) => ({ ...answer, waitMs: answer.waitMs && 5 * answer.waitMs })),
    (scenario) =>
      overloadsCalls(scenario) && scenario.calls[0]?.style === 'job' && scenario.server.real.statesWait,
  ],
  [
    'a call that was slow to connect leads to a long pause',
    'slow',
    withLongPauseAfterStraggler,
    (scenario) => overloadsCalls(scenario) && scenario.calls[0].style === 'job',
  ],
  [
    'a batch is not held in an outage',
    'outage',
    withMap((limiter, items, work, given) =>
      limiter.map(items, work, { ...given, tags: () => ({ model: `${Math.random()}` }) }),
    ),
    ({ ordeal, store }) => ordeal === 'outage' && store.kind === 'memory',
  ],
  [
    'a batch is still held after the outage',
    'idle',
    withAnswers((answer) => (answer.kind === 'ok' ? { kind: 'failed' } : answer)),
    is('outage'),
  ],
  ['a dead key does not stop a batch', 'dead key', withAnswers(({ kind }) => ({ kind })), is('dead key')],
  [
    'a pace follows a refusal although that is turned off',
    'idle',
    withOptions(() => ({ adaptive: true })),
    ({ adaptive, server }) =>
      adaptive === false && server.episodes[0]?.kind === 'throttled' && server.episodes[0].share < 1,
  ],
  [
    "a retry's refusal never pauses the others",
    'pause',
    withAnswers((answer, count) => (count > 1 && answer.kind === 'throttled' ? { kind: 'failed' } : answer)),
    ({ retries, server }) =>
      retries !== 0 &&
      server.episodes[0]?.kind === 'throttled' &&
      server.episodes[0].share === 1 &&
      server.episodes[0].waitMs === 300,
  ],
  ['a fault is retried five times by default', 'retries', withRetry({ retries: 5 }), failsRetries],
];
