import { unitsOf } from '../core/cost.js';
import { parseDuration } from '../core/duration.js';
import { checkFunction, checkOptions, InvalidInput, RateLimited } from '../core/errors.js';
import { parseLimits } from '../core/limits.js';
import { KEY, parseTagsAndKey, type Tags } from '../core/tags.js';
import { memoryStore } from '../stores/memory.js';
import { type StoreSource, storeAt } from '../stores/open.js';
import { acquire } from './acquire/acquire.js';
import { Router } from './acquire/router.js';
import {
  CALL_OPTIONS,
  type Call,
  parseCall,
  plainCall,
  RUN_OPTIONS,
  reported,
  warnIfUnpriced,
} from './call.js';
import { Batch } from './calls/batch.js';
import { expectNesting, inBatch, inherit, signalsOf, withSignals } from './calls/context.js';
import { borrowSlot, lendSlot } from './calls/held-permits.js';
import { ENGINE, type Engine } from './calls/job.js';
import { map } from './calls/map.js';
import { execute } from './calls/retry.js';
import { run, type Work } from './calls/run.js';
import { TimeLeft } from './calls/time-left.js';
import { pause, reset, resume, setLimits } from './control.js';
import { readForecast } from './forecast.js';
import { limitsFor, parseSettings, type Settings } from './options.js';
import { preload } from './preload.js';
import { withPresetLimits } from './preset.js';
import { ownWait } from './scope/own-wait.js';
import { Scopes } from './scope/scopes.js';
import { readStatus } from './status.js';
import { cleanLabel, envWithParents } from './support/runtime.js';
import type { CallOptions, Limiter, LimiterOptions, Permit, RunOptions, TagOptions } from './types.js';

/**
 * Creates a limiter. With a `name`, its quota is shared with every process that uses the name.
 * Its methods are bound, so they can be passed around.
 */
export function createLimiter(options: LimiterOptions): Limiter {
  const settings = parseSettings(preload()?.limiterOptions(options, createLimiter) ?? options);
  const scopes = new Scopes(settings, storeOf(settings));
  const router = new Router(scopes);
  let plain = plainCalls(settings);

  function callOf(
    where: string,
    use: 'acquire' | 'run',
    given: CallOptions | undefined,
    known: readonly string[],
  ): Call {
    if (given !== undefined) checkOptions(where, given, known);
    const base = inherit(scopes.context, plain[use]);
    return given === undefined && base === plain[use] ? base : parseCall(base, given ?? {}, settings);
  }

  function acquirePermit(asked: Call): Promise<Permit> {
    warnIfUnpriced(scopes.context.events, settings, asked);
    return withSignals(asked, (joined) => {
      const call = reported(scopes.context, joined);
      return acquire(router, call, (permit) => {
        call.report?.end();
        if (preload() && permit.holdsSlot) lendSlot(router, call, permit);
        return permit.handOver();
      });
    });
  }

  function close(): Promise<void> {
    router.typos.report();
    return scopes.close();
  }

  const limiter: Limiter & { [ENGINE]: Engine } = {
    acquire: async (given) => acquirePermit(callOf('acquire', 'acquire', given, CALL_OPTIONS)),

    async tryAcquire(given) {
      const call = callOf('tryAcquire', 'acquire', given, CALL_OPTIONS);
      try {
        return await acquirePermit({ ...call, maxWaitMs: 0 });
      } catch (error) {
        if (
          error instanceof RateLimited &&
          error.reason !== 'closed' &&
          !signalsOf(call).some(({ aborted }) => aborted)
        )
          return undefined;
        throw error;
      }
    },

    run<T>(work: Work<T>, given?: RunOptions): Promise<T> {
      try {
        checkFunction("run's first argument", work ?? null);
        const call = callOf('run', 'run', given, RUN_OPTIONS);
        checkFunction('retryIf', given?.retryIf);
        return withSignals(call, (joined) => run(router, joined, work, given?.retryIf));
      } catch (error) {
        return Promise.reject(error);
      }
    },

    map: (items, fn, given) => map(router, items, fn, given),

    async pause(duration, given) {
      const waitMs = Math.ceil(parseDuration('The length of a pause', duration));
      await pause(scopes, tagsOf('pause', given), waitMs);
    },
    resume: async (given) => resume(scopes, tagsOf('resume', given)),
    reset: async (given) => reset(scopes, tagsOf('reset', given)),
    status: async (given) => readStatus(scopes, tagsOf('status', given)),
    forecast: async (count, given) =>
      readForecast(router, callOf('forecast', 'run', given, CALL_OPTIONS), count),

    async setLimits(value, given?: unknown) {
      if (given !== undefined) {
        throw new InvalidInput(
          'setLimits takes no options, and changes the limits of all calls. ' +
            'To give some calls other limits, use rules.',
        );
      }
      const stored = setLimits(scopes, withPresetLimits(settings.preset, parseLimits('limits', value)));
      plain = plainCalls(settings);
      await stored;
    },

    flush: () => scopes.flush(),
    close,
    [Symbol.asyncDispose]: close,
    [ENGINE]: createEngine(router),
  };
  return limiter;
}

function storeOf({ store, name }: Settings): StoreSource {
  if (typeof store !== 'object' && name !== undefined) return storeAt(store);
  return { store: typeof store === 'object' ? store : memoryStore(), borrow: () => undefined };
}

function plainCalls(settings: Settings): { acquire: Call; run: Call } {
  return { acquire: plainCall(settings, 'acquire'), run: plainCall(settings, 'run') };
}

function tagsOf(where: string, given: TagOptions = {}): Tags {
  checkOptions(where, given, ['tags', 'key']);
  return parseTagsAndKey(given);
}

function createEngine(router: Router): Engine {
  const { settings, clock, identity, events } = router.context;
  const begin = (): Call => borrowSlot(router, inherit(router.context, plainCall(settings, 'job')));
  return {
    keyed: settings.rules.all.some(({ per }) => per.includes(KEY)),
    name: settings.name,
    get isClosed() {
      return router.scopes.closing.aborted;
    },
    preset: settings.preset?.data,
    get quota() {
      return settings.name && `${settings.name}\n${router.context.store.location}`;
    },
    limitsFor: (tags) => limitsFor(settings, tags),
    units: () => unitsOf(settings.allLimits),
    clock,
    begin,
    async execute(job, { isRetry = false, begun = begin(), ...given }) {
      return withSignals(parseCall({ ...begun, isRetry }, given, settings), (call) =>
        execute(router, job, call),
      );
    },
    scopesOf(tags) {
      const { specs } = router.pathOf(parseCall({ ...plainCall(settings, 'job'), tags }, {}, settings));
      return JSON.stringify(specs.map(({ key }) => key));
    },
    childEnv() {
      const holders = router.scopes.all.filter(({ session }) => session.holding.slots > 0);
      return envWithParents(holders.map(({ session }) => session.id));
    },
    setLabel(label) {
      identity.label = cleanLabel(label);
    },
    emit: (event) => events.emit(event),
    listen: (listener) => events.listen(listener),
    warnThrough(say) {
      events.onWarning = say;
    },
    openBatch(owner) {
      const timeLeft = new TimeLeft(router);
      const batch = new Batch(router, owner, timeLeft);
      return {
        within: (fn) => inBatch(router.context, batch, fn),
        timeLeft: (items) => timeLeft.read(items),
        get isHolding() {
          return batch.isHolding;
        },
      };
    },
    expectNesting: () => expectNesting(router.context),
    ownWait: () => ownWait(router.scopes),
  };
}
