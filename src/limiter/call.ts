import type { Answer } from '../core/answer.js';
import type { Blame } from '../core/attempts.js';
import { type Amounts, needsPrice, ONE_REQUEST, oversize, parseCost, unitsOf } from '../core/cost.js';
import { parseDuration } from '../core/duration.js';
import { checkNumber, InvalidInput, show } from '../core/errors.js';
import type { CallSpec } from '../core/grant.js';
import { headroomFor } from '../core/headroom.js';
import type { Trail } from '../core/health.js';
import type { Limit } from '../core/limits.js';
import { RETRY_SHARE } from '../core/retry-budget.js';
import type { Route } from '../core/routes.js';
import { costOfRules, type Rule } from '../core/rules.js';
import { mergeTags, NO_TAGS, parseTagsAndKey, type Tags } from '../core/tags.js';
import { USD } from '../core/units.js';
import type { Events } from './events.js';
import type { Settings } from './options.js';
import { type Audience, CallReport } from './report.js';
import type { CallOptions } from './types.js';

export const CALL_OPTIONS: readonly string[] = ['cost', 'key', 'tags', 'priority', 'signal', 'maxWait'];
export const RUN_OPTIONS: readonly string[] = [...CALL_OPTIONS, 'retryIf'];

/** A call's options, checked. Calls with no options share one. */
export interface Call extends CallSpec {
  /** The part of the cost that the caller stated, which is refused if it can never fit. */
  readonly stated: Readonly<Amounts> | undefined;
  readonly tags: Tags;
  /** The rules that match it. */
  readonly rules: readonly Rule[];
  readonly destination: Destination | undefined;
  readonly signal: AbortSignal | undefined;
  readonly maxWaitMs: number;
  readonly maxPauseMs: number;
  /** It is no first attempt, so its success adds nothing to the retry budget. */
  readonly isRetry: boolean;
  /** The retries that the success of its first attempt earns. */
  readonly retryShare: number;
  readonly batch: BatchTurns | undefined;
  readonly nesting: Nesting | undefined;
  readonly watcher: Watcher | undefined;
  /** Set once it has begun, if anyone listens. */
  readonly report: CallReport | undefined;
  /** Reports a new cost while it waits, until the function that it returns is called. */
  readonly watchCost?: ((listener: (cost: Readonly<Amounts>) => void) => () => void) | undefined;
}

/** What a job knows of where its call goes. */
export interface Destination {
  readonly route?: Route | undefined;
  /** The server's pool that it is expected to draw on. Asked once an answer has named a pool, and again before it goes. */
  readonly pool?: (() => string) | undefined;
  /** A redirect has led it to another origin, whose answers concern that host alone. */
  readonly isForeign?: boolean | undefined;
  /** A hash of its credentials, or `''` for an HTTP request with none. It is never stored. */
  readonly credential?: string | undefined;
  /** It cannot say which model it calls, so any model's pause holds it. */
  readonly mayCallAnyModel?: boolean | undefined;
}

/** What a call has from the code around it, besides the options that it inherits. */
export interface Nesting {
  readonly signals: readonly AbortSignal[];
  /** The `run` of the same quota whose function makes it. */
  readonly outer: Outer | undefined;
  /** It is an HTTP request. What the function of any other call sends cannot be seen, so both are charged. */
  readonly isRequest: boolean;
  /** The stated cost of that `run`, if this call takes its place. */
  readonly cost: Readonly<Amounts> | undefined;
}

/** A running call, as the calls that its function makes see it. A `scope` is one of the inner call's. */
export interface Outer {
  /** Its place in the order of arrival. */
  readonly seniority: { readonly ticket: number; onWait(): void };
  onInnerStart(isRequest: boolean): void;
  /** Gives back its slot in `scope`, and its charge if a request replaces it. Returns whether the inner call takes over its turn there. */
  vacate(scope: { key: string | undefined }): boolean;
  onInnerWait(isOneOfMany: boolean): void;
  /** An inner call is held by its batch, before it has started. */
  onInnerHold(isRequest: boolean): void;
  /** An inner call has stopped waiting. A request that was granted gives its `permit`. */
  onInnerEnd(permit: { settleEstimate(usage: Readonly<Amounts>): void } | undefined): void;
  /** An inner call is done with its slot in `scope`. Returns whether the outer call has taken it back. */
  takeSlot(scope: object): boolean;
  onInnerGiveUp(): void;
  /** Calls `callback` once its function has settled. It keeps only one. */
  afterEnd(callback: () => void): void;
}

/** The batch that a call belongs to, which says when each of its attempts may go. */
export interface BatchTurns {
  /** Throws if the batch has stopped calling that server. `last` is the turn of the call's last attempt. */
  turnFor(call: Call, failures: number, last: Turn | undefined): Turn;
  onAttemptEnd(call: Call, charges: readonly Charge[]): void;
}

/** What an attempt reserved in one of its scopes, and what it counts as now, unless it was cancelled. */
export interface Charge {
  readonly scope: { readonly key: string | undefined };
  readonly grant: { readonly cost: Readonly<Amounts> };
  readonly used: Readonly<Amounts> | undefined;
}

export interface Turn {
  readonly server: object;
  readonly trail: Trail;
  /** Set if the attempt has to wait. */
  readonly ready: Promise<void> | undefined;
  onSend(): void;
  onAnswer(answer: Answer): Blame;
}

/** How `map` follows one of its items. */
export interface Watcher {
  /** The item has to wait in a scope other than the shared one. */
  onNarrowWait(): void;
  /** A call that its function makes has begun or ceased to wait for what the next item would need too. */
  onInnerWait(isWaiting: boolean): void;
}

export function plainCall(settings: Settings, use: Call['use']): Call {
  const rules = settings.rules.matching(NO_TAGS);
  return {
    use,
    cost: costOf(settings, rules, undefined, undefined),
    stated: undefined,
    tags: NO_TAGS,
    rules,
    destination: undefined,
    priority: 0,
    headroom: settings.headroom,
    signal: undefined,
    maxWaitMs: settings.maxWaitMs,
    maxPauseMs: settings.maxPauseMs,
    isRetry: false,
    retryShare: Number(settings.retry.budget ?? RETRY_SHARE[use === 'job' ? 'http' : 'run']),
    batch: undefined,
    nesting: undefined,
    watcher: undefined,
    report: undefined,
  };
}

/** Begins a call's report, if anyone listens. Whoever asks for it has to end it on every path. */
export function reported(audience: Audience, call: Call): Call {
  if (!audience.events.hasListeners) return call;
  const report = new CallReport(audience, call);
  // The `run` whose cost it has taken over may still settle that.
  if (call.nesting?.cost) call.nesting.outer?.afterEnd(report.hold());
  return { ...call, report };
}

/** `base` with a caller's options. An `estimate` fills in the units that the cost leaves out. */
export function parseCall(
  base: Call,
  options: CallOptions,
  settings: Settings,
  estimate?: Readonly<Amounts>,
): Call {
  const { signal = base.signal, maxWait } = options;
  const tags = settings.rules.withCaptures(mergeTags(base.tags, parseTagsAndKey(options)));
  const rules = settings.rules.matching(tags);
  const stated = options.cost === undefined ? base.stated : parseCost(options.cost, settings.allLimits);
  const inherited = base.nesting?.cost;
  const cost = costOf(settings, rules, stated, inherited ? { ...inherited, ...estimate } : estimate);
  const tooLarge = (stated || cost[USD]) && neverFits({ stated, cost }, limitsOf(settings, rules));
  if (tooLarge) throw tooLarge;
  const priority = parsePriority(options.priority) ?? base.priority;
  return {
    ...base,
    cost,
    stated,
    tags,
    rules,
    priority,
    headroom: headroomFor(priority, settings.headroom),
    signal: parseSignal(signal),
    maxWaitMs: maxWait === undefined ? base.maxWaitMs : parseDuration('maxWait', maxWait, true),
  };
}

/** The error for a call that could never fit. An estimate above a whole limit goes when that is unused, unless it is money. */
export function neverFits(
  { stated, cost }: Pick<Call, 'stated' | 'cost'>,
  limits: readonly Limit[],
): InvalidInput | undefined {
  return oversize({ ...stated, [USD]: cost[USD] ?? 0 }, limits);
}

export function parsePriority(value: unknown): number | undefined {
  if (value === undefined) return undefined;
  return checkNumber(
    'priority',
    value,
    'a number, like 0 or 10',
    (n) => Math.abs(n) <= Number.MAX_SAFE_INTEGER,
  );
}

export function parseSignal(signal: AbortSignal | undefined): AbortSignal | undefined {
  if (signal === undefined || (typeof signal?.aborted === 'boolean' && 'addEventListener' in signal))
    return signal;
  throw new InvalidInput(`signal must be an AbortSignal, like controller.signal; got ${show(signal)}.`);
}

function costOf(
  { defaultCost }: Settings,
  rules: readonly Rule[],
  stated: Readonly<Amounts> | undefined,
  estimate: Readonly<Amounts> | undefined,
): Readonly<Amounts> {
  const ruled = costOfRules(rules);
  if (!ruled && !stated && !estimate) return defaultCost;
  return { ...(stated ? ONE_REQUEST : defaultCost), ...ruled, ...estimate, ...stated };
}

function limitsOf({ limits }: Settings, rules: readonly Rule[]): readonly Limit[] {
  return rules.length === 0 ? limits : [...limits, ...rules.flatMap((rule) => rule.limits)];
}

/** The units that a call's limits count, less those that a rule or an outer call has priced for it. */
export function unpricedUnits(settings: Settings, { rules, nesting }: Call): string[] {
  const priced = { ...costOfRules(rules), ...nesting?.cost };
  return unitsOf(limitsOf(settings, rules)).filter((unit) => !(unit in priced));
}

/** A call with no cost is charged one of each unit, which for tokens is next to nothing, and no money. */
export function warnIfUnpriced(events: Events, settings: Settings, call: Call): void {
  if (call.stated || call.cost === ONE_REQUEST) return;
  const unit = unpricedUnits(settings, call).find(needsPrice);
  if (unit !== undefined) events.unpricedTokens(unit);
}
