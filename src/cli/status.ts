import type { Command } from 'commander';
import { createLimiter, openStore, type Status, type Store } from '../index.js';
import type { TargetFlags } from './control.js';
import { Failure, print } from './exit.js';
import { storeOption } from './options.js';
import { printableLines } from './output.js';
import { lookOf, renderQuotas } from './status/view.js';
import { watch, watchJson } from './status/watch.js';

interface StatusFlags extends TargetFlags {
  json?: boolean;
  watch?: boolean;
}

const EXAMPLES = `
Examples:
  paceline status
  paceline status --watch
  paceline status github --json
  paceline status crawl --key example.org`;

export function define(command: Command): void {
  command
    .summary('show what each quota is doing, and why calls wait')
    .description('Show what each quota is doing, and why calls wait. It creates and changes nothing.')
    .argument('[name]', 'one quota (default: all)')
    .option('-w, --watch', 'keep it up to date, with a graph of recent calls')
    .option('--json', 'print an object for one quota, or an array for all; with --watch, a line each second')
    .option('--key <key>', "show this key's own quota")
    .addOption(storeOption())
    .addHelpText('after', EXAMPLES)
    .action(status);
}

async function status(name: string | undefined, flags: StatusFlags): Promise<void> {
  if (flags.key !== undefined && name === undefined) {
    throw new Failure('--key needs the name of its quota, as in: paceline status crawl --key example.org');
  }
  const store = openStore(flags.store);
  const read = async (): Promise<Status[]> => {
    if (name !== undefined) return [await readQuota(store, name, flags.key)];
    const quotas: Status[] = [];
    for (const each of (await store.names()).sort()) quotas.push(await readQuota(store, each));
    return quotas.filter((quota) => quota.known);
  };
  const json = (quotas: Status[], indent?: number) =>
    `${printableLines(JSON.stringify(name === undefined ? quotas : quotas[0], null, indent))}\n`;

  try {
    if (flags.watch)
      await (flags.json ? watchJson(async () => json(await read())) : watch(read, store.location));
    else if (flags.json) await print(json(await read(), 2));
    else await print(`${renderQuotas(await read(), store.location, lookOf(process.stdout)).join('\n')}\n`);
  } finally {
    await store.close();
  }
}

async function readQuota(store: Store, name: string, key?: string): Promise<Status> {
  const limiter = createLimiter({ name, limits: [], store });
  try {
    return await limiter.status({ key });
  } finally {
    await limiter.close();
  }
}
