import type { Command } from 'commander';
import { addTarget, control, type TargetFlags } from './control.js';
import { say } from './output.js';

export function define(command: Command): void {
  addTarget(command)
    .summary('end a pause, also one that the server asked for')
    .description('End a pause for every process, also one that the server asked for. The limits still hold.')
    .addHelpText('after', '\nExample:\n  paceline resume github')
    .action(resume);
}

function resume(name: string, flags: TargetFlags): Promise<void> {
  return control(name, flags, async (limiter, key, quota) => {
    const { known, pause, serverBudgets } = await limiter.status(key);
    if (!known)
      return say(`${quota} has no record, so it is not paused. "paceline status" lists the quotas in use.`);
    await limiter.resume(key);
    const stopped = pause || serverBudgets.some(({ remaining }) => remaining === 0);
    say(stopped ? `${quota} is no longer paused.` : `${quota} was not paused.`);
  });
}
