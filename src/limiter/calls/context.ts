// What a call has from the code around it: `withCall`, and a `run` or `map` of the same quota.
import { parseDuration } from '../../core/duration.js';
import { checkFunction, checkOptions, InvalidInput } from '../../core/errors.js';
import { mergeTags, parseTags, type Tags } from '../../core/tags.js';
import type { Store } from '../../stores/store.js';
import type { OuterCall } from '../acquire/outer-call.js';
import { type BatchTurns, type Call, type Nesting, parsePriority, parseSignal } from '../call.js';
import type { Context } from '../scope/context.js';
import { withAnySignal } from '../support/abort.js';
import { contextValue, enableContext, withContextValue } from '../support/async-context.js';
import type { WithCallOptions } from '../types.js';

interface Inherited {
  readonly tags: Tags;
  readonly priority: number | undefined;
  readonly maxWaitMs: number | undefined;
  readonly signal: AbortSignal | undefined;
}

export const NOT_NESTED: Nesting = { signals: [], outer: undefined, isRequest: false, cost: undefined };

/** What a running function gives to the calls inside it. */
type Gift =
  | { from: 'withCall'; options: Inherited }
  | { from: 'run'; context: Context; call: Call; outer: OuterCall }
  | { from: 'batch'; context: Context; batch: BatchTurns };

/** One running function. It gives nothing once it has settled, so a poller that it started is on its own. */
interface Frame {
  parent: Frame | undefined;
  gives: Gift | undefined;
}

/** Gives `options` to every call that is made inside `fn`, through any limiter, until `fn` settles. */
export function withCall<T>(options: WithCallOptions, fn: () => PromiseLike<T>): Promise<T>;
export function withCall<T>(options: WithCallOptions, fn: () => T): T;
export function withCall(options: WithCallOptions, fn: () => unknown): unknown {
  checkOptions('withCall', options, ['tags', 'priority', 'maxWait', 'signal']);
  checkFunction("withCall's second argument", fn ?? null);
  const inherited = {
    tags: parseTags(options.tags),
    priority: parsePriority(options.priority),
    maxWaitMs: options.maxWait === undefined ? undefined : parseDuration('maxWait', options.maxWait, true),
    signal: parseSignal(options.signal),
  };
  if (!enableContext()) {
    throw new InvalidInput(
      'withCall needs AsyncLocalStorage, which this runtime lacks. Give the options to each call, or to wrapFetch.',
    );
  }
  return inFrame({ from: 'withCall', options: inherited }, fn);
}

/** Runs the function of `outer`, so that the calls which it makes can find that. */
export function asOuter<T>(
  context: Context,
  call: Call,
  outer: OuterCall,
  fn: () => T | PromiseLike<T>,
): T | PromiseLike<T> {
  return inFrame({ from: 'run', context, call, outer }, fn);
}

/** Runs `fn`, whose calls of this quota belong to `batch`. */
export function inBatch<T>(context: Context, batch: BatchTurns, fn: () => Promise<T>): Promise<T> {
  enableContext();
  return inFrame({ from: 'batch', context, batch }, fn) as Promise<T>;
}

function inFrame<T>(gives: Gift, fn: () => T | PromiseLike<T>): T | PromiseLike<T> {
  const frame: Frame = { parent: running(contextValue() as Frame | undefined), gives };
  const end = (): void => {
    if (frame.gives?.from === 'run') frame.gives.outer.end();
    frame.gives = undefined;
    // Or functions that each start the next would make an endless chain.
    frame.parent = running(frame.parent);
  };
  return withContextValue(frame, () => {
    let result: T | PromiseLike<T> | undefined;
    try {
      result = fn();
      return isPromiseLike(result) ? Promise.resolve(result).finally(end) : result;
    } finally {
      if (!isPromiseLike(result)) end();
    }
  });
}

export function isPromiseLike<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === 'function';
}

function running(from: Frame | undefined): Frame | undefined {
  let frame = from;
  while (frame && !frame.gives) frame = frame.parent;
  return frame;
}

/** `base`, with what the running functions around it give. Ask once for a call, and pass the result through `parseCall`. */
export function inherit(context: Context, base: Call): Call {
  return under(contextValue() as Frame | undefined, context, base);
}

function under(from: Frame | undefined, context: Context, base: Call): Call {
  const frame = running(from);
  const gift = frame?.gives;
  if (!gift) return base;
  if (gift.from === 'run' && isSameQuota(gift.context, context)) {
    // That call has all that the frames around it give.
    const { outer, call } = gift;
    // Only jobs begin as such: a `run` with `retryIf` becomes one later.
    const isRequest = base.use === 'job';
    const nesting = { signals: [], outer, isRequest, cost: isRequest ? outer.takeCost() : undefined };
    return withOptions({ ...base, maxPauseMs: call.maxPauseMs, batch: call.batch, nesting }, call);
  }
  const call = under(frame.parent, context, base);
  if (gift.from === 'withCall') return withOptions(call, gift.options);
  return gift.from === 'batch' && isSameQuota(gift.context, context) ? { ...call, batch: gift.batch } : call;
}

function withOptions(call: Call, { tags, priority, maxWaitMs, signal }: Inherited): Call {
  const { signals, ...nesting } = call.nesting ?? NOT_NESTED;
  return {
    ...call,
    tags: mergeTags(call.tags, tags),
    priority: priority ?? call.priority,
    maxWaitMs: maxWaitMs ?? call.maxWaitMs,
    nesting: { ...nesting, signals: signal && !signals.includes(signal) ? [...signals, signal] : signals },
  };
}

function isSameQuota(a: Context, b: Context): boolean {
  return a.store === b.store && a.settings.name === b.settings.name;
}

/** The call's own signal, and those that it inherits. */
export function signalsOf({ signal, nesting }: Call): AbortSignal[] {
  return [...(nesting?.signals ?? []), ...(signal ? [signal] : [])];
}

/** Calls `use` with a call whose one signal stands for all of them. */
export function withSignals<T>(call: Call, use: (call: Call) => Promise<T>): Promise<T> {
  if (!call.nesting?.signals.length) return use(call);
  return withAnySignal(signalsOf(call), (signal) => use({ ...call, signal }));
}

const wrappedNames = new WeakMap<Store, Set<string | undefined>>();

/** Notes that the quota has a `wrapFetch`, which the function of a `run` may call. */
export function expectNesting({ store, settings }: Context): void {
  wrappedNames.set(store, (wrappedNames.get(store) ?? new Set()).add(settings.name));
}

/** Whether a `run` is worth the cost of the async context: it could be charged twice, or wait for itself. */
export function mayNest({ store, settings }: Context): boolean {
  return (settings.limitsSlots || wrappedNames.get(store)?.has(settings.name) === true) && enableContext();
}
