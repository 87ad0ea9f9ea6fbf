// A batch of chat calls from several processes against a token limit. The benchmark runs it too.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { openaiChat } from '../support/llm-replies.js';

export const LIMIT_TOKENS = 20_000;
export const WINDOW_MS = 2000;
export const CALL_TOKENS = 100;
export const PROCESSES = 2;
export const LATENCY_MS = 20;
const GRACE_MS = 300;
const DEADLINE_MS = 60_000;

/** Charges each call on arrival to a sliding window with no tolerance. It sends no headers that would help. */
async function startTokenServer(windowMs) {
  const log = { accepted: [], refusals: 0, senders: new Set() };
  const reply = JSON.stringify(openaiChat(60, CALL_TOKENS - 60).json);
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const atMs = performance.now();
    request.resume();
    log.senders.add(request.headers['x-sender']);
    response.setHeader('content-type', 'application/json');
    const oldestMs = log.accepted.at(-LIMIT_TOKENS / CALL_TOKENS);
    if (oldestMs !== undefined && oldestMs + windowMs > atMs) {
      log.refusals++;
      response.writeHead(429).end('{"error":{"code":"rate_limit_exceeded"}}');
    } else {
      log.accepted.push(atMs);
      setTimeout(() => response.end(reply), LATENCY_MS);
    }
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { server, log, url: `http://127.0.0.1:${server.address().port}` };
}

/**
 * Keeps calls queued in each process, under a limit of `declaredTokens` kept in the directory `store`, until
 * a little after `until(log)` holds. Returns the server's `log`: the arrival times of the calls that it
 * `accepted`, the number of `refusals`, and the set of `senders`.
 */
export async function runBatch({
  charge,
  store,
  until,
  windowMs = WINDOW_MS,
  declaredTokens = LIMIT_TOKENS,
}) {
  const { server, log, url } = await startTokenServer(windowMs);
  const settings = { url, store, charge, limits: `${declaredTokens} tokens/${windowMs}ms` };
  const workers = Array.from({ length: PROCESSES }, () =>
    fork(new URL('./batch-worker.js', import.meta.url), [JSON.stringify(settings)], { execArgv: [] }),
  );
  const exits = workers.map((worker) => once(worker, 'exit'));
  const died = Promise.race(exits).then(([code]) =>
    Promise.reject(new Error(`A worker exited with ${code}.`)),
  );
  try {
    await Promise.race([died, Promise.all(workers.map((worker) => once(worker, 'message')))]);
    for (const worker of workers) worker.send('go');
    const deadlineMs = performance.now() + DEADLINE_MS;
    while (!until(log) && performance.now() < deadlineMs) await Promise.race([died, sleep(20)]);
    await Promise.race([died, sleep(GRACE_MS)]);
    return log;
  } finally {
    for (const worker of workers) worker.kill();
    await Promise.all(exits);
    server.close().closeAllConnections();
  }
}
