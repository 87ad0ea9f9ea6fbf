import { spawn } from 'node:child_process';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';

const WORKER = fileURLToPath(new URL('./fetch-worker.js', import.meta.url));

/**
 * Starts `processes` programs together, each making `calls` calls at once through `wrapFetch`. Needs no test runner.
 * - `url`, `init`: what they fetch. `limiter`: options for `createLimiter`, in JSON. `env`: added variables.
 * - `stallMs`: each blocks its event loop for up to this long, about four times a second.
 * - `firstAlone`: each awaits its first answer before making the other calls.
 * Resolves with all their `statuses` (or errors' names), `events`, and any other `output`.
 */
export async function runFetchers({ processes = 1, env, ...job }) {
  const workers = Array.from({ length: processes }, (_, index) => {
    const args = [WORKER, JSON.stringify({ ...job, seed: index + 1 })];
    const child = spawn(process.execPath, args, { env: { ...process.env, ...env }, timeout: 300_000 });
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    const stderr = text(child.stderr);
    const line = async () => (await lines.next()).value ?? Promise.reject(new Error(await stderr));
    return { child, line, stderr };
  });
  try {
    await Promise.all(workers.map(({ line }) => line()));
    for (const { child } of workers) child.stdin.end('go\n');
    const results = await Promise.all(workers.map(async ({ line }) => JSON.parse(await line())));
    return {
      statuses: results.flatMap((result) => result.statuses),
      events: results.flatMap((result) => result.events),
      output: (await Promise.all(workers.map(({ stderr }) => stderr))).join(''),
    };
  } finally {
    for (const { child } of workers) child.kill();
  }
}
