import {
  inOneQueue,
  lateWhenOvertaken,
  misreading,
  SLOTS,
  scaled,
  scaledPerKey,
  WINDOW,
  withAnswers,
  withJobs,
  withMap,
  withMethods,
  withOptions,
  withRetry,
  withRun,
  withStore,
} from './breakage.js';
import { GENEROUS_MS } from './scenario.js';

// Each canary breaks one promise from the outside, to show that the check for it can fail.

const isSmooth = ({ store, stallChance, incidents }) =>
  store.kind !== 'remote' && store.lostReplyChance === 0 && stallChance === 0 && incidents.length === 0;
const hasPools = ({ server: { budget }, perKey, rules, store, stallChance }) =>
  budget?.pools && budget.limit <= 2 && !perKey && !rules && store.kind !== 'remote' && stallChance === 0;
const isToldToWait = ({
  adaptive,
  server: {
    episodes: [first],
  },
  calls,
}) =>
  adaptive === false &&
  first?.kind === 'throttled' &&
  first.waitMs > 0 &&
  first.share === 1 &&
  calls.some(({ style, atMs }) => style === 'job' && atMs >= first.fromMs && atMs < first.toMs);
const hasBatch = ({ batches }) => batches.length > 0;
const setsLimits = ({ incidents }) => incidents.some(({ kind }) => kind === 'setLimits');
const crawls = ({ calls }) => calls.length > 300 && calls.at(-1)?.style === 'run';
const canHalve = (limits = []) => limits.some(({ windowMs, amount }) => !windowMs && amount > 1);

/** `[what is broken, canary, the scenarios that have the limit]`. Most of those must fail as idle. */
export const IDLE_CANARIES = [
  ['windows of keys are twice as long', scaledPerKey(WINDOW, 2), ({ perKey }) => perKey?.length > 0],
  ['half of the slots are used', scaled(SLOTS, 0.5), ({ processes }) => canHalve(processes[0].limits)],
  ["half of a key's slots are used", scaledPerKey(SLOTS, 0.5), ({ perKey }) => canHalve(perKey)],
];

/** `[what is broken, the check that must catch it, canary, which scenarios are worth running]` */
export const CANARIES = [
  ['windows are 2% short', 'window', scaled(WINDOW, 0.98), ({ margin }) => margin === 0],
  ['no margin is kept', 'window', withOptions(() => ({ margin: 0 }))],
  ['buckets are too deep', 'bucket', scaled(/(?<=burst )\d+/, 1.2)],
  [
    'buckets refill 10% too slowly on a remote store',
    'idle',
    scaled(/\d+(?=ms burst)/, 1.1),
    ({ store, processes }) => store.kind === 'remote' && processes[0].limits.some(({ burst }) => burst),
  ],
  ['there is a slot too many', 'slots', scaled(SLOTS, 1.2)],
  [
    'the living are taken for dead',
    'slots',
    withStore(({ presence }) => ({ presence: presence && { ...presence, isDead: async () => true } })),
    ({ store, processes }) => store.kind === 'local' && processes.length > 1 && canHalve(processes[0].limits),
  ],
  ["others' pauses are not read", 'pause', misreading((record) => delete record.pauses)],
  [
    "others' news of the server's budget is not read",
    'server budget',
    misreading((record) => delete record.allowances),
    ({ server }) => server.budget?.limit === 1,
  ],
  [
    'the retry budget is not shared',
    'retry budget',
    misreading((record) => Object.assign(record.budget, { balance: 100 })),
    ({ server, processes, calls }) =>
      server.episodes[0]?.toMs === Infinity && processes.length > 1 && calls.length > 10,
  ],
  [
    'there is a retry too many',
    'retries',
    withRetry({ retries: 4 }),
    ({ server, retries }) => retries === 3 && server.episodes[0]?.toMs === Infinity,
  ],
  ['retries come too soon', 'retries', withRetry({ base: 1 })],
  [
    'signals are ignored',
    'abort',
    withRun((limiter, work, given) => limiter.run(work, { ...given, signal: undefined })),
  ],
  [
    'maxWait is ignored',
    'maxWait',
    withRun((limiter, work, given) => limiter.run(work, { ...given, maxWait: undefined })),
  ],
  [
    'calls are refused for nothing',
    'errors',
    withRun((limiter, work, given) => limiter.run(work, { ...given, maxWait: 0 })),
  ],
  ['tryAcquire never gives a permit', 'refused', withMethods(() => ({ tryAcquire: async () => undefined }))],
  [
    'windows are a quarter too long',
    'quota used',
    scaled(WINDOW, 1.25),
    ({ perKey, rules }) => !perKey && !rules,
  ],
  [
    'the margin is kept after a call has said that it is sent',
    'idle',
    withOptions(({ margin }) => ({ margin: margin ?? 1000 })),
    ({ margin, serviceMs }) => margin === undefined && serviceMs >= 400,
  ],
  [
    'retries come far too late',
    'idle',
    withRetry({ base: 2000 }),
    ({ server }) => server.episodes[0]?.kind === 'failed',
  ],
  [
    'pauses last three times as long',
    'idle',
    withMethods((limiter) => ({ pause: (ms, given) => limiter.pause(3 * ms, given) })),
  ],
  [
    'a stated wait lasts three times as long where a process is cut off',
    'idle',
    withAnswers((answer) => (answer.waitMs ? { ...answer, waitMs: 3 * answer.waitMs } : answer)),
    (scenario) => isToldToWait(scenario) && scenario.incidents.some(({ kind }) => kind === 'cutOff'),
  ],
  [
    "a key's pause stops all keys",
    'idle',
    withMethods((limiter) => ({ pause: (ms) => limiter.pause(ms) })),
    ({ incidents }) => incidents.length === 1 && incidents[0].kind === 'pause' && incidents[0].tags.key,
  ],
  [
    'records expire while they still count calls',
    'errors',
    withStore((store) => ({
      open(id, codec) {
        const cell = store.open(id, codec);
        const update = cell.update.bind(cell);
        const briefly = (write) => write && { ...write, keepMs: 1 };
        return Object.assign(cell, { update: (change) => update((...given) => briefly(change(...given))) });
      },
    })),
    isSmooth,
  ],
  [
    'hints never come',
    'idle',
    withStore((store) => ({
      open: (id, codec) => Object.assign(store.open(id, codec), { watch: () => () => {} }),
    })),
    ({ processes }) => processes.length > 1 && canHalve(processes[0].limits),
  ],
  [
    'a generous maxWait refuses calls',
    'errors',
    withRun((limiter, work, given) =>
      limiter.run(work, { ...given, maxWait: given.maxWait === GENEROUS_MS ? 0 : given.maxWait }),
    ),
    ({ calls }) => calls[0]?.maxWaitMs === GENEROUS_MS,
  ],
  ['windows of keys are 10% short', 'window', scaledPerKey(WINDOW, 0.9), ({ perKey }) => perKey?.length > 0],
  [
    'a key that must wait holds up the others',
    'idle',
    inOneQueue,
    (scenario) => crawls(scenario) && scenario.calls.at(-301).key === 'a' && scenario.stallChance === 0,
  ],
  [
    'all keys are admitted at once',
    'admission',
    withRun((limiter, work, given) => limiter.run(work, { ...given, priority: 1 })),
    (scenario) => crawls(scenario) && scenario.store.kind === 'local' && scenario.calls.at(-1).inOneTick,
  ],
  [
    "a pool's refusal stops no call",
    'pause',
    withJobs((job) => ({ draw: () => ({ ...job.draw(), pool: () => 'elsewhere' }) })),
    hasPools,
  ],
  [
    "others' news of a pool is not read",
    'server budget',
    misreading((record) => delete record.pools),
    hasPools,
  ],
  [
    'an empty pool stops the other',
    'idle',
    withJobs((job) => ({ draw: () => ({ ...job.draw(), pool: () => 'core' }) })),
    (scenario) =>
      scenario.server.budget?.pools && scenario.server.budget.windowMs > 1000 && isSmooth(scenario),
  ],
  [
    "a pool's refusal does not stop the calls whose pool is not known",
    'pause',
    withJobs((job) => ({
      async attempt(permit) {
        const outcome = await job.attempt(permit);
        return { ...outcome, answer: { ...outcome.answer, poolIsOpen: false } };
      },
    })),
    (scenario) => hasPools(scenario) && scenario.server.budget.poolIsOpen,
  ],
  [
    'a permit from acquire has no time to connect',
    'window',
    withMethods((limiter) => ({
      async acquire(given) {
        const permit = await limiter.acquire(given);
        permit.sent();
        return permit;
      },
    })),
    ({ margin, calls }) => margin === undefined && calls[0]?.style === 'acquire',
  ],
  [
    'flush does not wait',
    'flush',
    withMethods(() => ({ flush: async () => {} })),
    ({ store }) => store.kind === 'remote',
  ],
  ['higher limits are not taken up', 'idle', withMethods(() => ({ setLimits: async () => {} })), setsLimits],
  ['lower limits are not taken up', 'window', withMethods(() => ({ setLimits: async () => {} })), setsLimits],
  [
    'new limits forget what was spent',
    'window',
    withMethods((limiter) => ({
      setLimits: (limits) => Promise.all([limiter.reset(), limiter.setLimits(limits)]),
    })),
    setsLimits,
  ],
  [
    'map runs one item at a time',
    'idle',
    withMap((limiter, items, work, given) => limiter.map(items, work, { ...given, concurrency: 1 })),
    hasBatch,
  ],
  [
    'map has an item too many open',
    'map',
    withMap((limiter, items, work, given) =>
      limiter.map(items, work, { ...given, concurrency: given.concurrency + 1 }),
    ),
    hasBatch,
  ],
  [
    'map reads all of its source first',
    'map',
    withMap((limiter, items, ...rest) => limiter.map([...items], ...rest)),
    ({ batches: [batch] }) => batch?.concurrency > batch?.items.length && batch.sourceMs === undefined,
  ],
  [
    "map mixes up its items' results",
    'map',
    withMap(async function* (limiter, ...given) {
      let index = 0;
      for await (const result of limiter.map(...given)) yield { ...result, index: index++ };
    }),
    hasBatch,
  ],
  [
    'map goes on after its loop is left',
    'map',
    withMap((limiter, ...given) => {
      const results = limiter.map(...given);
      return { [Symbol.asyncIterator]: () => ({ next: () => results.next() }) };
    }),
    ({ batches: [batch] }) => batch?.leaveAfter < Infinity && batch.sourceMs !== undefined,
  ],
  [
    'map drops the items that fail',
    'finish',
    withMap(async function* (limiter, ...given) {
      for await (const result of limiter.map(...given)) if (result.ok) yield result;
    }),
    hasBatch,
  ],
  [
    'the line is not read',
    'turns',
    misreading((record) => {
      for (const member of record.members) member.place = undefined;
    }),
    ({ store, processes, perKey, rules }) =>
      store.kind === 'local' && processes.length > 2 && !perKey && !rules,
  ],
  [
    'the dead are taken for living',
    'finish',
    withStore(({ presence }) => ({ presence: presence && { ...presence, isDead: async () => false } })),
    ({ crashChance, processes }) => crashChance > 0 && processes[0].limits.at(-1)?.text === '1 concurrent',
  ],
  [
    'a call that was overtaken goes 100 ms late',
    'idle',
    lateWhenOvertaken,
    ({ store, processes, calls }) =>
      store.kind !== 'remote' &&
      processes.length > 1 &&
      calls.filter(({ style, priority }) => style === 'run' && priority > 0).length > 1,
  ],
  [
    'a record is taken for lost before the clock goes back',
    'errors',
    withRun((limiter, work, given) => {
      process.emitWarning('The record was lost.', { code: 'record-lost' });
      return limiter.run(work, given);
    }),
    ({ incidents }) => incidents.some(({ kind }) => kind === 'clockBack'),
  ],
  [
    'a timer is left',
    'leftovers',
    withRun((limiter, work, given, { clock }) => {
      clock.after(1e9, () => {});
      return limiter.run(work, given);
    }),
  ],
  [
    'abort listeners are left',
    'leftovers',
    withRun((limiter, work, given) => {
      given.signal?.addEventListener('abort', () => {});
      return limiter.run(work, given);
    }),
  ],
  [
    'timers fire at once',
    'spin',
    withOptions(({ clock }) => ({ clock: { ...clock, after: (_ms, wake) => clock.after(0, wake) } })),
  ],
];
