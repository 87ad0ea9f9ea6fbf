import { fork } from 'node:child_process';
import { once } from 'node:events';

/**
 * Starts an HTTP server in a process of its own, so that a stalled client cannot bend its clock.
 * It counts a sliding window over arrival times with no tolerance, and answers 429 above the limit.
 *
 * Settings, all optional; `configure` changes them later:
 * - `limit`, `windowMs` (1000): at most `limit` accepted arrivals in any window. Default: no limit.
 * - `perPath`: each path has a window to itself.
 * - `retryAfter`: the `Retry-After` text of its refusals. Default: none.
 * - `delayMs`: how long an accepted request waits for its answer.
 * - `outage`: `{ status, headers }` given to every request; `null` ends it.
 * - `script`: `{ 5: { status, headers, body, delayMs } }` answers the fifth arrival so, whatever the window says.
 * - `tls`: `{ key, cert }` from `certificate.js`; `firstHandshakeMs` then slows the first connection.
 */
export async function startStrictServer(settings = {}) {
  const child = fork(new URL('./strict-server-process.js', import.meta.url), { execArgv: [] });
  const exited = once(child, 'exit');
  let previous = Promise.resolve();
  const ask = (command, value) => {
    previous = previous.then(async () => {
      child.send({ command, value });
      const died = exited.then(() => Promise.reject(new Error('The strict server has exited.')));
      const [reply] = await Promise.race([once(child, 'message'), died]);
      return reply.value;
    });
    return previous;
  };
  const port = await ask('listen', settings);
  return {
    url: `${settings.tls ? 'https' : 'http'}://127.0.0.1:${port}`,
    port,
    configure: (changes) => ask('configure', changes),
    /** Gives `{ status, headers, body, delayMs }` to the next arrival alone, or with `path` to the next one there. */
    answerNext: (answer) => ask('answerNext', answer),
    /** `{ atMs, method, path, status, refused }` in order. `refused` is set by the window alone. */
    arrivals: () => ask('arrivals'),
    async close() {
      child.kill();
      await exited;
    },
  };
}

/** The clock of `atMs`. On Node it is the same in every process of a machine. */
export const machineNowMs = () => Number(process.hrtime.bigint()) / 1e6;

export const countRefused = (arrivals) => arrivals.filter((arrival) => arrival.refused).length;

/** The time between each arrival and the one `apart` places after it. */
export const gapsMs = (arrivals, apart = 1) =>
  arrivals.slice(apart).map((arrival, index) => arrival.atMs - arrivals[index].atMs);

/** The share of `limit` per `windowMs` that was used: 1 when each arrival follows the `limit`th before it by one window. */
export function shareUsed(arrivals, limit, windowMs = 1000) {
  const accepted = arrivals.filter((arrival) => !arrival.refused);
  const gaps = gapsMs(accepted, limit);
  return (windowMs * gaps.length) / gaps.reduce((sum, gap) => sum + gap, 0);
}
