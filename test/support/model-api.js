import { wrapFetch } from '../../src/index.js';
import { manualWorld } from './manual.js';
import { seededRandom } from './stalls.js';

/**
 * A server on a manual clock, and `processes` limiters with default settings that call it through `wrapFetch`.
 * `answer({ nowMs, path, method })` gives `[status, headers, latencyMs, body]`.
 */
export function modelApi(answer, options, { world = manualWorld(), processes = 1 } = {}) {
  const { clock, sleep } = world;
  const log = [];
  async function fetch(url, { method }) {
    const request = {
      nowMs: clock.now(),
      path: new URL(url).pathname.slice(1),
      host: new URL(url).host,
      method,
    };
    const [status, headers = {}, latencyMs = 20, body = null] = answer(request);
    log.push({ ...request, status });
    await sleep(latencyMs);
    return new Response(body, { status, headers });
  }
  const random = seededRandom(7);
  const limiters = Array.from({ length: processes }, () =>
    world.limiter({ limits: [], margin: undefined, random, onEvent: undefined, ...options }),
  );
  const fetches = limiters.map((limiter) => wrapFetch(limiter, { fetch }));
  const get = async (path, init, index = 0) =>
    (await fetches[index % processes](new URL(path, 'https://api.test/'), init)).status;
  return {
    ...world,
    log,
    api: limiters[0],
    get,
    /** Starts `count` calls at once. Each outcome gains `atMs`, and its status as `value`. */
    calls: (count) => Array.from({ length: count }, (_, i) => world.watch(get(`item${i}`, undefined, i))),
    /** Lets time pass until all `outcomes` have ended. Returns when the last one did. */
    async finish(outcomes, mostMs = 7_200_000) {
      while (outcomes.some(({ atMs }) => atMs === undefined) && clock.now() < mostMs)
        await clock.advance(5000);
      return Math.max(...outcomes.map(({ atMs }) => atMs));
    },
    refusals: (fromMs = 0) => log.filter(({ status, nowMs }) => status === 429 && nowMs >= fromMs).length,
  };
}
