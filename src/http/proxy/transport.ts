import type { ClientRequest, IncomingMessage, ServerResponse } from 'node:http';
import type { Clock } from '../../core/clock.js';
import type { Flight } from '../flight.js';
import type { MeteredRequest } from '../meter.js';
import { MAX_KEPT_BYTES, MAX_KEPT_MS, type Reply, type Transport } from '../transport.js';
import { endToEnd } from './headers.js';
import { Held } from './held.js';
import { ProxyReply } from './reply.js';
import type { Upstream } from './upstream.js';

/** A client's request, and the signal that fires when it hangs up. */
export interface Visit {
  incoming: IncomingMessage;
  response: ServerResponse;
  signal: AbortSignal;
}

/** What was read of a request's body before its first attempt. */
interface Upload {
  held: Held;
  /** `held` is all of it, so it can be sent again. */
  whole: boolean;
  /** The header that frames it, worked out here so that no client can make it disagree with the bytes. */
  framing: string[];
}

export async function readUpload(incoming: IncomingMessage, clock: Clock): Promise<Upload> {
  const { 'content-length': length, 'transfer-encoding': chunked } = incoming.headers;
  const held = new Held(incoming);
  if (length === undefined && !chunked) {
    const framing = /^(POST|PUT|PATCH)$/.test(incoming.method ?? '') ? ['Content-Length', '0'] : [];
    return { held, whole: true, framing };
  }
  if (chunked) await held.fill(MAX_KEPT_BYTES, MAX_KEPT_MS, clock);
  else if (Number(length) <= MAX_KEPT_BYTES) await held.fill(MAX_KEPT_BYTES, Infinity, clock);
  const whole = incoming.readableEnded;
  const knownLength = whole ? String(held.bytes.length) : length;
  const framing =
    knownLength === undefined ? ['Transfer-Encoding', 'chunked'] : ['Content-Length', knownLength];
  return { held, whole, framing };
}

/** Sends a client's request upstream with node:http, which unlike fetch leaves compressed bodies alone. */
export class ProxyTransport implements Transport<void> {
  readonly request: MeteredRequest;
  readonly replayable: boolean;
  readonly signal: AbortSignal;
  readonly #headers: string[];

  constructor(
    private readonly upstream: Upstream,
    private readonly visit: Visit,
    private readonly upload: Upload,
  ) {
    const { method = 'GET', url = '/' } = visit.incoming;
    const pairs = endToEnd(visit.incoming, ['host', 'expect', 'content-length']);
    const body = upload.whole && upload.held.bytes.length > 0 ? upload.held.bytes : undefined;
    this.request = { method, url: upstream.urlOf(url), headers: new Headers(pairs), body };
    this.replayable = upload.whole;
    this.signal = visit.signal;
    this.#headers = [...pairs.flat(), ...upload.framing];
  }

  send(flight: Flight): Promise<Reply<void>> {
    const { incoming, response } = this.visit;
    const relink = (link: string) =>
      this.upstream.relink(link, this.request.url, `http://${incoming.headers.host}`);
    flight.stage = 'connecting';
    return new Promise<IncomingMessage>((resolve, reject) => {
      const outgoing = this.upstream.request(this.request.method, incoming.url ?? '/', this.#headers);
      let answer: IncomingMessage | undefined;
      // The response is broken by hand: node:http would end one that has no length as if it were whole.
      flight.signal?.addEventListener('abort', () => (answer ?? outgoing).destroy(new Error('Cut short.')));
      outgoing.on('error', (error) => {
        if (answer && !answer.complete) answer.destroy(error);
        reject(flight.signal?.reason ?? error);
      });
      outgoing.on('response', (message) => {
        answer = message;
        resolve(message);
      });
      // An upgrade that nobody asked for would raise neither of those.
      outgoing.on('upgrade', (_, socket) => {
        socket.destroy();
        reject(new Error('The server switched protocols.'));
      });
      this.#write(outgoing, flight);
    }).then((message) => new ProxyReply(message, flight, response, relink));
  }

  /** Redirects go to the client, whose next request takes a permit like any other. */
  follow(): boolean {
    return false;
  }

  #write(outgoing: ClientRequest, flight: Flight): void {
    const connected = () => {
      flight.stage = 'writing';
    };
    outgoing.on('socket', (socket) => {
      if (outgoing.reusedSocket) connected();
      else socket.once('encrypted' in socket ? 'secureConnect' : 'connect', connected);
    });
    const sent = () => flight.stage === 'writing' && flight.permit.sent();
    if (this.upload.whole) {
      outgoing.end(this.upload.held.bytes, sent);
      return;
    }
    const { incoming, response } = this.visit;
    // The empty write sends the head by itself.
    outgoing.write('', sent);
    for (const chunk of this.upload.held.take()) outgoing.write(chunk);
    // An upload that is moving is no silence.
    incoming.on('data', () => flight.expect()).pipe(outgoing);
    // The server may answer without waiting for the rest.
    response.on('close', () => outgoing.writableEnded || outgoing.destroy());
  }
}
