// A crawl of many hosts, and `map` over many items.
import { BUSY_HOST_CALLS } from '../../test/sharing/crawl.js';
import { callAlone } from '../../test/support/crew.js';
import { megabytes, rounded, target, times, whole } from '../tools.js';

const HOSTS = 50_000;
const alone = (name, options) =>
  callAlone(new URL('../../test/sharing/crawl.js', import.meta.url), name, options);

export const measure = async () => ({
  memory: await alone('crawl', { hosts: HOSTS }),
  peer: await alone('crawl', { hosts: HOSTS, crawler: 'p-queue' }),
  map: await alone('mapMany', { count: 1e6 }),
});

export function tables({ memory, peer, map }) {
  const crawls = { 'paceline, memory': memory, 'One p-queue per host': peer };
  const waiting = BUSY_HOST_CALLS - memory.busyHostCalls;
  return [
    Object.entries(crawls).map(([name, crawl]) => ({
      Limiter: name,
      Seconds: rounded(crawl.ms / 1000),
      'Short gaps': whole(crawl.shortGaps),
      'Shortest gap, ms': whole(Math.floor(crawl.shortestGapMs)),
      'Kept afterwards': megabytes(crawl.keptBytes),
    })),
    [
      target('Time in memory, against p-queue', times(memory.ms / peer.ms), 'under 1×', memory.ms < peer.ms),
      target('Short gaps', memory.shortGaps, '0', memory.shortGaps === 0),
      target(
        "The busy host's calls still waiting when all others were done",
        waiting,
        'over 400',
        waiting > 400,
      ),
      target('Memory kept afterwards', megabytes(memory.keptBytes), 'under 10 MB', memory.keptBytes < 10e6),
      target(
        '`map` over a million items: growth of memory',
        megabytes(map.growthBytes),
        'under 1 MB',
        map.growthBytes < 1e6,
      ),
    ],
  ];
}
