import { MAX_KEPT_BYTES, type Reply } from './transport.js';

const BODILESS = new Set([204, 205, 304]);

/** Like `new Response`, but it takes any status that a server can send. */
export function makeResponse(
  body: ReadableStream<Uint8Array> | null,
  status: number,
  headers: Headers,
): Response {
  if (status >= 200 && status < 600)
    return new Response(BODILESS.has(status) ? null : body, { status, headers });
  return override(new Response(body, { status: 500, headers }), { status });
}

/** Replaces a response's read-only properties, in its clones too. */
export function override(response: Response, values: Partial<Record<keyof Response, unknown>>): Response {
  const clone = response.clone.bind(response);
  for (const [name, value] of Object.entries({ ...values, clone: () => override(clone(), values) })) {
    Object.defineProperty(response, name, { value, configurable: true });
  }
  return response;
}

/** A copy of a reply for the user's `classify`. The body is waited for only if it is read. */
export function sampleOf(reply: Reply<unknown>): Response {
  const body = new ReadableStream<Uint8Array>(
    {
      async pull(controller) {
        controller.enqueue(await reply.peek(MAX_KEPT_BYTES, Infinity));
        controller.close();
      },
    },
    { highWaterMark: 0 },
  );
  return makeResponse(body, reply.status, reply.headers);
}
