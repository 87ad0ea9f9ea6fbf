// Sees when a request is written, where fetch is undici's. Nothing of undici is imported.
import type { Flight } from '../flight.js';

type Handler = Record<string, unknown>;
interface DispatchOptions {
  origin?: unknown;
  path?: string;
  body?: unknown;
}
interface Dispatcher {
  dispatch(options: DispatchOptions, handler: Handler): unknown;
}

/** Where undici keeps its default dispatcher: up to version 7, and from 8. */
const GLOBAL_SLOTS = [Symbol.for('undici.globalDispatcher.1'), Symbol.for('undici.globalDispatcher.2')];
/** What a handler calls the moment before a request is written to a connected socket, in the old and new style. */
const WRITE_HOOKS = ['onConnect', 'onRequestStart'];
const globals = globalThis as unknown as Record<symbol, Dispatcher | undefined>;

/**
 * Calls `send` with the request's socket watched, on top of the dispatcher that it would use anyway.
 *
 * Without a dispatcher from the caller, the default one is wrapped for this synchronous call alone. Passing it as
 * an option would displace one that a `Request` or a custom fetch brings, and with it perhaps the user's proxy.
 */
export function watchSocket<T>(flight: Flight, url: URL, own: unknown, send: (extra?: object) => T): T {
  if (own) return send({ dispatcher: watching(own as Dispatcher, flight, url) });
  const loans = GLOBAL_SLOTS.flatMap((slot) => {
    const original = globals[slot];
    if (!original) return [];
    const lent = watching(original, flight, url);
    return Reflect.set(globals, slot, lent) ? [{ slot, original, lent }] : [];
  });
  try {
    return send();
  } finally {
    for (const { slot, original, lent } of loans) if (globals[slot] === lent) globals[slot] = original;
  }
}

function watching(dispatcher: Dispatcher, flight: Flight, url: URL): Dispatcher {
  const dispatch: Dispatcher['dispatch'] = (options, handler) => {
    // A custom fetch may make other requests first, as for a token.
    const ours = String(options.origin) === url.origin && options.path?.split('?', 1)[0] === url.pathname;
    return dispatcher.dispatch(ours ? hook(flight, options, handler) : options, handler);
  };
  return new Proxy(dispatcher, {
    get(target, name) {
      if (name === 'dispatch') return dispatch;
      const value = Reflect.get(target, name);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}

function hook(flight: Flight, options: DispatchOptions, handler: Handler): DispatchOptions {
  const streamed = Symbol.asyncIterator in Object(options.body);
  for (const name of WRITE_HOOKS) {
    const original = handler[name];
    if (typeof original !== 'function') continue;
    if (flight.stage === 'hidden') flight.stage = 'connecting';
    handler[name] = function (this: unknown, ...args: unknown[]) {
      flight.stage = 'writing';
      if (!streamed) queueMicrotask(() => flight.permit.sent());
      return original.apply(this, args);
    };
  }
  return streamed ? { ...options, body: reporting(options.body as AsyncIterable<unknown>, flight) } : options;
}

/** undici holds a request's head back until the first piece of its body, and asks for the next once both are written. */
async function* reporting(body: AsyncIterable<unknown>, flight: Flight): AsyncGenerator<unknown> {
  for await (const chunk of body) {
    yield chunk;
    if (flight.stage === 'writing') flight.permit.sent();
  }
}
