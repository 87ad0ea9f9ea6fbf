import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/**
 * An HTTP server in this process, for the current test. `answer(request, response, index)` runs once the body is in.
 * `seen` gains `{ method, url, headers, rawHeaders, body }` for each whole request.
 */
export async function startLocalServer(answer = (_, response) => response.end('ok')) {
  const seen = [];
  const server = createServer(async (request, response) => {
    const body = await buffer(request).catch(() => undefined);
    if (!body) return;
    const { method, url, headers, rawHeaders } = request;
    answer(request, response, seen.push({ method, url, headers, rawHeaders, body }) - 1);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}`, seen, server };
}
