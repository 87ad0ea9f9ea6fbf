import { formatDuration, type Status } from '../../index.js';
import { count, grouped } from '../output.js';
import { describeWait } from '../waits.js';

export type Tone = 'green' | 'yellow' | 'red' | 'dim';

/** One line about a quota. Its text is as the record had it, so it is not yet safe for a terminal. */
export interface Fact {
  label: string;
  text: string;
  tone?: Tone | undefined;
}

/** The rest are counted, and `--json` has them all. */
const MAX_PROCESSES = 8;

/** The answer to "why is my job stuck?" in one line. */
export function headline(quota: Status): { text: string; tone: Tone } {
  if (!quota.known) return { text: 'no record: it was never used here, or it owes nothing', tone: 'dim' };
  const waiting = `${count(quota.waiting, 'call')} waiting`;
  if (quota.pause) {
    const paused = `paused for ${formatDuration(quota.pause.remainingMs)}`;
    return { text: quota.waiting > 0 ? `${paused}, ${waiting}` : paused, tone: 'red' };
  }
  if (quota.waiting > 0) {
    const first = quota.waiters.find((waiter) => !waiter.late && waiter.reason !== null);
    const why = first ? describeWait(first) : whyKeysWait(quota);
    return { text: why ? `${waiting}: ${why}` : waiting, tone: 'yellow' };
  }
  if (quota.nextFreeInMs === 0) return { text: 'free now', tone: 'green' };
  return { text: freeIn(quota.nextFreeInMs), tone: 'yellow' };
}

function whyKeysWait({ keyWaiters, serverBudgets }: Status): string | undefined {
  if (keyWaiters.length === 0) return undefined;
  const empty = serverBudgets.find(({ pool, remaining }) => pool !== null && remaining === 0);
  if (!empty) return "a key's own quota is in the way (look it up with --key)";
  return `the server's ${empty.pool} budget is empty (${formatDuration(empty.resetInMs)} to go)`;
}

export function freeIn(ms: number | null): string {
  return ms === null ? 'free when a call ends' : `free in ${formatDuration(ms)}`;
}

/** Everything but the gauges, the most urgent first. */
export function facts(quota: Status): Fact[] {
  const { pause, pace, retryBudget } = quota;
  const retries = retryBudget.retries;
  return [
    ...section('paused', pause ? [describePause(pause)] : [], 'red'),
    ...section(
      'waiting',
      some([
        ...quota.waiters.map((waiter) => describeWaiter(waiter, quota)),
        ...quota.keyWaiters.map(
          (waiter) => `${who(waiter)}: ${count(waiter.calls, 'call')} held by a key or a pool`,
        ),
      ]),
    ),
    ...section('holding', some(quota.holders.map(describeHolder))),
    ...section('conflict', quota.disagreements.map(describeDisagreement), 'yellow'),
    ...section('server', quota.serverBudgets.map(describeBudget)),
    ...section('pace', pace ? [describePace(pace)] : [], 'yellow'),
    ...section('retries', [`${grouped(retries)} left in the budget`], retries === 0 ? 'red' : undefined),
  ];
}

function section(label: string, texts: string[], tone?: Tone): Fact[] {
  return texts.map((text, index) => ({ label: index === 0 ? label : '', text, tone }));
}

function some(texts: string[]): string[] {
  if (texts.length <= MAX_PROCESSES + 1) return texts;
  return [...texts.slice(0, MAX_PROCESSES), `and ${texts.length - MAX_PROCESSES} more processes`];
}

function who({ label, pid }: { label: string; pid: number | null }): string {
  return pid === null ? label : `${label} (pid ${pid})`;
}

function describePause(pause: NonNullable<Status['pause']>): string {
  if (pause.source === 'user') return `by ${who(pause)}`;
  return `${pause.cause}, ${pause.source === 'server' ? 'heard' : 'found'} by ${who(pause)}`;
}

function describeWaiter(waiter: Status['waiters'][number], quota: Status): string {
  const notes = [`${who(waiter)}: ${count(waiter.calls, 'call')} for ${formatDuration(waiter.waitedMs)}`];
  if (waiter.priority !== 0) notes.push(`priority ${waiter.priority}`);
  if (quota.disagreements.length > 0) notes.push(`declares ${waiter.limits.join(' and ') || 'no limit'}`);
  if (waiter.late) notes.push('missed its turn (stopped or busy)');
  return notes.join(', ');
}

function describeHolder(holder: Status['holders'][number]): string {
  const held = [];
  if (holder.slots > 0) held.push(count(holder.slots, 'slot'));
  if (holder.unsent > 0) held.push(`${count(holder.unsent, 'call')} not yet sent`);
  return `${who(holder)}: ${held.join(' and ') || 'a call'} for ${formatDuration(holder.heldMs)}`;
}

function describeDisagreement(limits: string[]): string {
  return `processes declare ${limits.join(' and ')}; each obeys its own`;
}

function describeBudget({
  pool,
  remaining,
  limit,
  unit,
  resetInMs,
}: Status['serverBudgets'][number]): string {
  const of = limit === null ? '' : ` of ${grouped(limit)}`;
  return `${pool ? `${pool}: ` : ''}${grouped(remaining)}${of} ${unit} left, resets in ${formatDuration(resetInMs)}`;
}

function describePace({ share, rates }: NonNullable<Status['pace']>): string {
  return `slowed to ${Math.floor(share * 100)}% after 429s: ${rates.join(', ')}`;
}
