import { once } from 'node:events';
import express from 'express';
import { rateLimit } from 'express-rate-limit';

/** An API behind express-rate-limit, which notes `{ atMs, windowEnd, refused }` for each request. */
export async function startServer(perSecond) {
  const arrivals = [];
  const answer = (refused) => (request, response) => {
    arrivals.push({ atMs: performance.now(), windowEnd: request.rateLimit.resetTime.getTime(), refused });
    response.sendStatus(refused ? 429 : 200);
  };
  const guard = rateLimit({ windowMs: 1000, limit: perSecond, handler: answer(true) });
  const server = express().use(guard, answer(false)).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { url: `http://127.0.0.1:${server.address().port}`, arrivals, close: () => server.close() };
}
