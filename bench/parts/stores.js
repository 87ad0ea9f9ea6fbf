// The cost of a call through a shared limiter.
import { NOOP_KINDS, race } from '../throughput.js';
import { pick, rounded, target, times, withDir, withRedis } from '../tools.js';

const PEERS = ['rate-limiter-flexible, Redis', 'rate-limiter-flexible, Redis, auto-pipelined'];
const SHARED = ['paceline, file', 'paceline, Redis', ...PEERS];
const CALLERS = [1, 100];
const TARGETS = [
  ['paceline, file', 1, 3],
  ['paceline, file', 100, 20],
  ['paceline, Redis', 100, 2],
];

export function measure() {
  const entries = CALLERS.flatMap((callers) => SHARED.map((contestant) => ({ contestant, callers })));
  return withRedis((redis) => withDir((dir) => race(entries, { dir, redisUrl: redis.url })));
}

export function tables(rows) {
  const speed = (contestant, callers, noop) => pick(rows, { contestant, callers, noop }).perSecond;
  return [
    CALLERS.flatMap((callers) =>
      SHARED.map((contestant) => ({
        Limiter: contestant,
        Callers: callers,
        'Calls/s, sync': rounded(speed(contestant, callers, 'sync')),
        'Calls/s, async': rounded(speed(contestant, callers, 'async')),
      })),
    ),
    TARGETS.flatMap(([ours, callers, wanted]) =>
      NOOP_KINDS.map((noop) => {
        const ratio =
          speed(ours, callers, noop) / Math.max(...PEERS.map((peer) => speed(peer, callers, noop)));
        const what = `${ours}, ${callers} at once, ${noop}, against the faster rate-limiter-flexible`;
        return target(what, times(ratio), times(wanted), ratio >= wanted);
      }),
    ),
  ];
}
