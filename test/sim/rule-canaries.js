import { AsyncResource } from 'node:async_hooks';
import {
  inOneQueue,
  misreading,
  SLOTS,
  scale,
  scaled,
  WINDOW,
  withMethods,
  withOptions,
  withRun,
} from './breakage.js';
import { ruleLimits } from './rules.js';
import { nests } from './scenario.js';

// Canaries for rules, tags, headroom, nested calls and calendars, in the form of those in canaries.js.

const withRules = (change) => withOptions(({ rules }) => ({ rules: rules?.map(change) }));

const scaledRules = (pattern, factor) =>
  withRules((rule) => ({ ...rule, limits: scale(rule.limits, pattern, factor) }));

/** Passes the options of `run`, `acquire` and `withCall` through `change`. */
const withCallOptions = (change) => (library) => ({
  ...withMethods((limiter) => ({
    run: (work, given) => limiter.run(work, change(given)),
    acquire: (given) => limiter.acquire(change(given)),
  }))(library),
  withCall: (given, work) => library.withCall(change(given), work),
});

/** The function of a `run` passes on its options, and not that it is running. */
const hidingOuterCalls = (library) =>
  withRun((limiter, work, given) => {
    const { cost, key, retryIf, ...options } = given;
    return limiter.run(
      AsyncResource.bind((permit) => library.withCall(options, () => work(permit))),
      given,
    );
  })(library);

const demotingCrossers = withCallOptions((given) => {
  const isCrossing =
    Object.values(given.tags ?? {}).filter((value) => /^[a-z]+(-2)?$/.test(value ?? '')).length > 1;
  return isCrossing ? { ...given, priority: -1 } : given;
});

/** Each limiter's wall clock is `ms` ahead. Only the memory store goes by that clock. */
const withWallAhead = (ms) =>
  withOptions(({ clock }) => ({ clock: { ...clock, wallNow: () => clock.wallNow() + ms } }));

const hasRules = ({ rules = [] }) => rules.length > 0;
const hasRuleSlots = (scenario) => ruleLimits(scenario).some(({ windowMs }) => !windowMs);
const hasHeadroom = ({ headroom }) => headroom > 0;
const hasCalendar = ({ epochMs, store }) => epochMs && store.kind === 'memory';
const holds =
  (fits) =>
  ({ contests }) =>
    contests?.some(fits);
const hasStreams = holds(({ kind }) => kind === 'streams');
const hasSpentTenant = holds(({ spent, style, tested }) => spent && style === 'run' && tested.windowMs);
const ordersByTag = (wanted) => (scenario) =>
  scenario.incidents.some(({ kind, tags }) => kind === wanted && (tags.tenant || tags.model));
const liftsLongPause = ({ incidents }) =>
  incidents.at(-2)?.ms === 3000 && incidents.at(-2).tags === incidents.at(-1).tags;
const isRefused = ({ server, rules }) => rules && server.episodes.some(({ kind }) => kind === 'throttled');

export const RULE_CANARIES = [
  ["rules' windows are 10% short", 'window', scaledRules(WINDOW, 0.9), hasRules],
  ["rules' windows are twice as long", 'idle', scaledRules(WINDOW, 2), hasRules],
  [
    'shared windows are 20% long where a call may keep them while it waits in a pool',
    'idle',
    scaled(WINDOW, 1.2),
    ({ rules, server }) => rules && server.budget?.pools,
  ],
  ['a rule has a slot too many', 'slots', scaledRules(SLOTS, 1.2), hasRuleSlots],
  [
    'the values of a tag share one count',
    'idle',
    withRules((rule) => ({ ...rule, per: rule.per.map((name) => `no-${name}`) })),
    ({ rules, store }) => store.kind === 'memory' && rules?.some(({ per }) => per),
  ],
  [
    "a rule's cost is left out",
    'window',
    withRules((rule) => ({ ...rule, cost: rule.cost && { requests: 1 } })),
    ({ rules }) => rules?.some(({ cost }) => cost?.requests > 1),
  ],
  ['a call that waits for its rule holds up the others', 'idle', inOneQueue, hasSpentTenant],
  [
    'a call that is aborted is charged all the same',
    'idle',
    withRun((limiter, work, given) =>
      limiter.run(work, given).catch((error) => {
        const options = { cost: given.cost, priority: 1, tags: { ...given.tags, tenant: 'nobody' } };
        if (error === 'aborted') limiter.run(() => {}, options).catch(() => {});
        throw error;
      }),
    ),
    hasSpentTenant,
  ],
  [
    'flows take no turns',
    'fairBy',
    withOptions(() => ({ fairBy: 'nothing' })),
    holds(({ kind }) => kind === 'flows'),
  ],
  ['calls that need two rules yield to those that need one', 'starved', demotingCrossers, hasStreams],
  [
    'calls that need two rules yield on a remote store',
    'starved',
    demotingCrossers,
    (scenario) => hasStreams(scenario) && scenario.store.kind === 'remote' && scenario.processes.length > 1,
  ],
  ['no headroom is kept', 'headroom', withOptions(() => ({ headroom: 0 })), hasHeadroom],
  ['too much headroom is kept', 'idle', withOptions(() => ({ headroom: 0.75 })), hasHeadroom],
  [
    'the headroom is kept from calls with priority too',
    'idle',
    withCallOptions((given) => (given.priority > 0 ? { ...given, priority: 0 } : given)),
    holds(({ kind }) => kind === 'urgent'),
  ],
  [
    'calls with a key and priority leave the headroom to nobody',
    'idle',
    withCallOptions((given) => (given.key && given.priority > 0 ? { ...given, priority: 0 } : given)),
    ({ headroom, perKey, rules, processes }) => headroom > 0 && perKey && !rules && processes.length > 1,
  ],
  [
    "others' pauses by tag are not read",
    'pause',
    misreading((record) => delete record.pausedTags),
    (scenario) =>
      ordersByTag('pause')(scenario) && scenario.store.kind !== 'memory' && scenario.processes.length > 1,
  ],
  [
    'a pause by tag stops all calls',
    'idle',
    withMethods((limiter) => ({ pause: (ms) => limiter.pause(ms) })),
    ordersByTag('pause'),
  ],
  ['a resume does nothing', 'idle', withMethods(() => ({ resume: async () => {} })), liftsLongPause],
  [
    'a resume by tag lifts all pauses',
    'pause',
    withMethods((limiter) => ({ resume: () => limiter.resume() })),
    ordersByTag('resume'),
  ],
  [
    'a refusal stops all models',
    'idle',
    withOptions(() => ({ pausePer: [] })),
    (scenario) => isRefused(scenario) && !scenario.pausePer && scenario.store.kind === 'memory',
  ],
  [
    'a refusal stops only its own tenant',
    'pause',
    withOptions(() => ({ pausePer: ['model', 'tenant'] })),
    (scenario) => isRefused(scenario) && !scenario.pausePer && scenario.store.kind === 'memory',
  ],
  [
    'withCall passes on no tags',
    'window',
    (library) => ({ ...library, withCall: (given, work) => library.withCall({ ...given, tags: {} }, work) }),
    (scenario) =>
      scenario.store.kind === 'memory' &&
      holds(({ tested, style }) => tested?.windowMs && !tested.burst && style === 'job')(scenario),
  ],
  ...[
    ['a nested request is charged twice', 'idle', false],
    ['a nested request waits for its own slot', 'finish', true],
  ].map(([fault, check, hasOneSlot]) => [
    fault,
    check,
    hidingOuterCalls,
    (scenario) =>
      nests(scenario) &&
      scenario.store.kind === 'memory' &&
      (scenario.processes[0].limits.at(-1)?.text === '1 concurrent') === hasOneSlot,
  ]),
  ['a calendar resets a second early', 'calendar', withWallAhead(1000), hasCalendar],
  ['a calendar resets 100 ms late', 'idle', withWallAhead(-100), hasCalendar],
];
