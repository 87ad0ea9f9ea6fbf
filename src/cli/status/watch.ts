import { setTimeout as sleep } from 'node:timers/promises';
import { findPacelineError, type Status } from '../../index.js';
import { print } from '../exit.js';
import { count, printable } from '../output.js';
import { lookOf, renderQuotas, wrap } from './view.js';

const EVERY_MS = 1000;
const KEPT_READINGS = 40;

export async function watchJson(readLine: () => Promise<string>): Promise<never> {
  for (;;) {
    await print(await readLine());
    await sleep(EVERY_MS);
  }
}

/**
 * Redraws the status until the process is stopped. It leaves the terminal in no special mode between
 * frames, so Ctrl-C, Ctrl-Z and kill -9 all have nothing to undo.
 */
export async function watch(read: () => Promise<Status[]>, location: string): Promise<never> {
  const { stdout } = process;
  const redraws = stdout.isTTY && process.env.TERM !== 'dumb';
  const history = new History();
  for (let first = true; ; first = false) {
    let lines: string[];
    try {
      const quotas = await read();
      history.add(quotas, performance.now());
      lines = renderQuotas(quotas, location, lookOf(stdout), history.rates);
    } catch (error) {
      // A store that has answered once may come back.
      const known = findPacelineError(error);
      if (first || known?.name !== 'StoreUnavailable') throw error;
      lines = wrap(printable(known.message), lookOf(stdout).columns);
    }
    const rows = stdout.rows || 24;
    // The first frame scrolls what was on the screen into the terminal's history, rather than erase it.
    if (redraws) await print((first ? '\n'.repeat(rows) : '') + frame(lines, rows));
    else await print(`${lines.join('\n')}\n\n`);
    await sleep(EVERY_MS);
  }
}

/** Draws from the top left, erasing as it goes, with the terminal's own wrapping off meanwhile. */
function frame(lines: string[], rows: number): string {
  const room = Math.max(1, rows - 2);
  const hidden = lines.length - room;
  const shown = hidden > 1 ? [...lines.slice(0, room), `… ${count(hidden, 'more line')}`] : lines;
  return `\x1b[?7l\x1b[H${shown.map((line) => `\x1b[K${line}\n`).join('')}\x1b[0m\x1b[J\x1b[?7h`;
}

/** Turns successive readings of `totalCalls` into rates. */
export class History {
  rates = new Map<Status['name'], number[]>();
  #totals = new Map<Status['name'], number>();
  #atMs: number | undefined;

  add(quotas: readonly Status[], nowMs: number): void {
    const rates = new Map<Status['name'], number[]>();
    if (this.#atMs !== undefined) {
      for (const { name, totalCalls } of quotas) {
        // A record that expired and began again counts from zero.
        const before = this.#totals.get(name) ?? 0;
        const calls = totalCalls >= before ? totalCalls - before : totalCalls;
        const earlier = this.rates.get(name) ?? [];
        rates.set(name, [...earlier, (calls * 1000) / (nowMs - this.#atMs)].slice(-KEPT_READINGS));
      }
    }
    this.rates = rates;
    this.#totals = new Map(quotas.map(({ name, totalCalls }) => [name, totalCalls]));
    this.#atMs = nowMs;
  }
}
