// The cost of a call through a private limiter.
import { CONTESTANTS } from '../contestants.js';
import { NOOP_KINDS, race } from '../throughput.js';
import { pick, rounded, target, times } from '../tools.js';

const IN_MEMORY = Object.keys(CONTESTANTS).filter((name) => !/file|Redis/.test(name));

export const measure = () => race(IN_MEMORY.map((contestant) => ({ contestant, callers: 1 })));

export function tables(rows) {
  const speed = (contestant, noop) => pick(rows, { contestant, noop }).perSecond;
  return [
    IN_MEMORY.map((contestant) => ({
      Limiter: contestant,
      'Calls/s, sync': rounded(speed(contestant, 'sync')),
      'Calls/s, async': rounded(speed(contestant, 'async')),
    })),
    NOOP_KINDS.map((noop) => {
      const ratio = speed('paceline, memory', noop) / speed('p-throttle', noop);
      return target(`Memory, 1 caller, ${noop}, against p-throttle`, times(ratio), '1×', ratio >= 1);
    }),
  ];
}
