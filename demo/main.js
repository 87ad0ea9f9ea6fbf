// `npm run demo`: the same processes call the same API twice, without a shared name and with one.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import colors from 'picocolors';
import { ACCEPTED, REFUSED, report } from './report.js';
import { startServer } from './server.js';

const PROCESSES = 4;
const CALLS_EACH = 15;
const PER_SECOND = 10;
const limits = `${PER_SECOND}/s`;

const stateDir = mkdtempSync(join(tmpdir(), 'paceline-demo-'));
let workers = [];
process.on('exit', () => {
  for (const worker of workers) worker.kill('SIGKILL');
  rmSync(stateDir, { recursive: true, force: true, maxRetries: 5 });
});
process.on('SIGINT', () => process.exit(130));
process.on('SIGTERM', () => process.exit(143));

function startWorker(job) {
  const env = { ...process.env, PACELINE_STORE: stateDir };
  const worker = fork(new URL('./worker.js', import.meta.url), [JSON.stringify(job)], { env });
  // It has printed its own error.
  return worker.on('exit', (code) => code === 0 || process.exit(1));
}

async function run(title, name) {
  const options = `${name ? `name: '${name}', ` : ''}limits: '${limits}'`;
  console.log(`\n${colors.bold(title)}  ${colors.cyan(`createLimiter({ ${options} })`)}`);
  const server = await startServer(PER_SECOND);
  const job = { url: server.url, name, limits, calls: CALLS_EACH };
  workers = Array.from({ length: PROCESSES }, () => startWorker(job));
  await Promise.all(workers.map((worker) => once(worker, 'message')));
  for (const worker of workers) worker.send('go');
  await Promise.all(workers.map((worker) => once(worker, 'exit')));
  server.close();
  console.log(report(server.arrivals, { calls: PROCESSES * CALLS_EACH, perSecond: PER_SECOND }));
}

console.log(`${PROCESSES} processes make ${CALLS_EACH} calls each through wrapFetch, to a server
where express-rate-limit allows ${PER_SECOND} a second. In both runs they
obey its headers and retry. Only the name differs.
Counted at the server:  ${ACCEPTED} accepted  ${REFUSED} refused (429)`);
await run('Each alone', undefined);
await run('One name  ', 'api');
