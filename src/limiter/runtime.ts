import { type Clock, monotonicNow } from '../core/clock.js';
import { isPlainAscii } from '../core/duration.js';
import type { Identity } from '../core/record.js';

// What the limiter needs from Node, Bun, Deno or a browser.

const host = globalThis.process as NodeJS.Process | undefined;

/** The globals are looked up at each call, so that a test's fake timers are followed. */
export const systemClock: Clock = {
  now: monotonicNow,
  after(delayMs, wake, keepAlive = true) {
    const clear = clearTimeout;
    const timer = setTimeout(wake, delayMs);
    if (keepAlive) return () => clear(timer);
    if (typeof timer === 'object') timer.unref();
    else (globalThis as { Deno?: { unrefTimer(id: number): void } }).Deno?.unrefTimer(timer);
    return () => clear(timer);
  },
};

/** Unlike `queueMicrotask`, this is never faked, and Node does not wrap it for async hooks. */
export function inMicrotask(run: () => void): void {
  void Promise.resolve().then(run);
}

/** Runs `run` once every promise chain that is under way has gone as far as it can. */
export function afterMicrotasks(run: () => void): void {
  // Bundlers put a stand-in for `process` in browsers, which has no `versions.node`.
  if (host?.versions?.node) inMicrotask(() => host.nextTick(run));
  else setTimeout(run, 0);
}

/** Runs `run` after the timers and I/O that are due. A test's clock knows no such time, and gets it at once. */
export function inNextTurn(clock: Clock, run: () => void): void {
  if (clock === systemClock && host?.versions?.node) setImmediate(run);
  else run();
}

// The time and pid are mixed in because tests seed or replace Math.random.
const ID_PREFIX =
  Math.random().toString(36).slice(2, 10) + ((Date.now() * 97 + (host?.pid ?? 0)) % 36 ** 4).toString(36);
let idCount = 0;

/** Unique among all threads everywhere, and cheap: every key needs two. */
export function uniqueId(): string {
  return ID_PREFIX + (idCount++).toString(36);
}

export function cleanLabel(text: string): string {
  return (isPlainAscii(text) ? text : text.replace(/[\p{C}\p{Zl}\p{Zp}]/gu, '')).slice(0, 40);
}

/** The script's file name alone: its arguments may hold secrets, and after `node -e` there is no script. */
export function ownIdentity(): Identity {
  const inline = host?.execArgv?.some((flag) => /^(-[ep]+$|--eval|--print)/.test(flag));
  const script = inline ? undefined : host?.argv?.[1]?.split(/[\\/]/).pop();
  return { pid: host?.pid, label: cleanLabel(script || 'script') };
}

export function warn(message: string, code: string): void {
  if (host?.emitWarning) host.emitWarning(message, { type: 'PacelineWarning', code });
  else console.warn(message);
}

const PARENTS = 'PACELINE_PARENTS';

/** The members that hold a slot for the command that this process runs in. */
export function parentIds(): string[] | undefined {
  return host?.env[PARENTS]?.split(',').filter(Boolean).slice(-64);
}

export function envWithParents(ids: readonly string[]): Record<string, string> {
  return { [PARENTS]: [...(parentIds() ?? []), ...ids].join(',') };
}
