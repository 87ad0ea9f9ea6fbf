import type { Command } from 'commander';
import { addTarget, control, type TargetFlags } from './control.js';
import { say } from './output.js';

export function define(command: Command): void {
  addTarget(command)
    .summary('forget what a quota has spent')
    .description(
      'Forget what a quota has spent, its pause, its pace and its retry budget. Calls in flight still count. ' +
        'The server forgets nothing, so the next calls may go over its limit.',
    )
    .addHelpText('after', '\nExample:\n  paceline reset github')
    .action(reset);
}

function reset(name: string, flags: TargetFlags): Promise<void> {
  return control(name, flags, async (limiter, key, quota) => {
    const { known } = await limiter.status(key);
    if (!known) return say(`${quota} has no record to reset. "paceline status" lists the quotas in use.`);
    await limiter.reset(key);
    say(`${quota} starts afresh.`);
  });
}
