import type { Command } from 'commander';
import { formatDuration, parseDuration } from '../index.js';
import { addTarget, control, type TargetFlags } from './control.js';
import { say } from './output.js';

export function define(command: Command): void {
  addTarget(command)
    .summary('stop every process that uses a quota, for a while')
    .description('Stop every process that uses a quota. Calls in flight go on, and a longer pause is kept.')
    .argument('<duration>', 'such as 30s, 10min or 1.5h')
    .addHelpText('after', '\nExample:\n  paceline pause github 10min')
    .action(pause);
}

function pause(name: string, duration: string, flags: TargetFlags): Promise<void> {
  const pauseMs = parseDuration('The pause', duration);
  return control(name, flags, async (limiter, key, quota) => {
    const before = await limiter.status(key);
    await limiter.pause(pauseMs, key);
    const earlierMs = before.pause?.remainingMs ?? 0;
    if (earlierMs > pauseMs) {
      say(`${quota} stays paused for ${formatDuration(earlierMs)}. To shorten a pause, resume first.`);
    } else {
      // A mistyped name pauses nobody, and only this can show it.
      const doubt = before.known
        ? ''
        : ' Nothing has used it lately: "paceline status" lists the quotas in use.';
      say(`${quota} is paused for ${formatDuration(pauseMs)}.${doubt}`);
    }
  });
}
