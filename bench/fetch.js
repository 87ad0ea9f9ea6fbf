// `paceline fetch` over a long list, killed three times at random: is each URL in the output exactly once,
// and does memory depend on the bodies fetched?   Usage: node bench/fetch.js [urls] [large body in bytes]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream, mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const CLI = fileURLToPath(new URL('../dist/cli/paceline.cjs', import.meta.url));
const [URLS = 100_000, LARGE_BYTES = 20_000] = process.argv.slice(2).map(Number);
const SMALL_BYTES = 100;
const KILLS = 3;

/** Linux alone tells another process's peak. */
function peakMegabytes(pid) {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;
}

async function measure(dir, bodyBytes) {
  const killsAt = new Set();
  while (killsAt.size < KILLS) killsAt.add(1 + Math.floor(Math.random() * (URLS - 1)));
  let child;
  let requests = 0;
  let peakMb = 0;
  const server = createServer((request, response) => {
    requests++;
    const running = child.exitCode === null && child.signalCode === null;
    if (running && (requests % 100 === 0 || killsAt.has(requests)))
      peakMb = Math.max(peakMb, peakMegabytes(child.pid));
    if (killsAt.has(requests)) child.kill('SIGKILL');
    response.end(request.url.padEnd(bodyBytes, '.'));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${server.address().port}`;
  const urls = Array.from({ length: URLS }, (_, index) => `${origin}/item/${index}`);
  writeFileSync(join(dir, 'urls.txt'), urls.join('\n'));

  const startMs = performance.now();
  const words = 'fetch --quiet --name bench --limit 100000/s --store state --out out.jsonl urls.txt';
  do {
    child = spawn(process.execPath, [CLI, ...words.split(' ')], { cwd: dir, stdio: 'inherit' });
    await once(child, 'exit');
  } while (child.signalCode === 'SIGKILL');
  const seconds = (performance.now() - startMs) / 1000;
  server.close();

  const missing = new Set(urls);
  let wrong = 0;
  for await (const line of createInterface({ input: createReadStream(join(dir, 'out.jsonl')) })) {
    const { url, body } = JSON.parse(line);
    if (!missing.delete(url) || body !== url.slice(origin.length).padEnd(bodyBytes, '.')) wrong++;
  }
  if (child.exitCode !== 0 || missing.size + wrong > 0) process.exitCode = 1;
  return {
    'killed at request': [...killsAt].sort((a, b) => a - b).join(', '),
    missing: missing.size,
    'twice or damaged': wrong,
    'asked again': requests - URLS,
    'output MB': Math.round(statSync(join(dir, 'out.jsonl')).size / 1e6),
    'peak RSS MB': Math.round(peakMb),
    seconds: Math.round(seconds),
  };
}

const rows = {};
for (const bodyBytes of [SMALL_BYTES, LARGE_BYTES]) {
  const dir = mkdtempSync(join(tmpdir(), 'paceline-bench-'));
  try {
    rows[`${URLS} × ${bodyBytes} B`] = await measure(dir, bodyBytes);
  } finally {
    rmSync(dir, { recursive: true });
  }
}
console.table(rows);
