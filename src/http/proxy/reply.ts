import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Flight } from '../flight.js';
import type { Delivery, Reply } from '../transport.js';
import { decoderFor, decodeStart } from './decode.js';
import { endToEnd, type HeaderPairs, relinked } from './headers.js';
import { Held } from './held.js';

/** An upstream response, which delivery pipes to the client byte for byte. */
export class ProxyReply implements Reply<void> {
  readonly status: number;
  readonly headers: Headers;
  readonly #pairs: HeaderPairs;
  readonly #held: Held;

  constructor(
    private readonly message: IncomingMessage,
    private readonly flight: Flight,
    private readonly client: ServerResponse,
    private readonly relink: (link: string) => string,
  ) {
    this.status = message.statusCode ?? 0;
    this.#pairs = endToEnd(message, []);
    this.headers = new Headers(this.#pairs);
    this.#held = new Held(message);
  }

  async peek(maxBytes: number, maxMs: number): Promise<Uint8Array> {
    this.flight.expect();
    await this.#held.fill(maxBytes, maxMs, this.flight.clock);
    this.flight.rest();
    return decodeStart(this.#held.bytes, this.headers, maxBytes);
  }

  discard(): void {
    this.flight.land();
    // Draining a body that has all come keeps its connection for the next request.
    if (this.message.complete) this.message.resume();
    else this.message.destroy();
  }

  deliver({ spent }: Delivery): void {
    const { message, client, flight } = this;
    let pairs = relinked(this.#pairs, this.relink);
    if (spent)
      pairs = [...pairs.filter(([name]) => !/^x-should-retry$/i.test(name)), ['x-should-retry', 'false']];
    client.writeHead(this.status, message.statusMessage, pairs.flat());

    const copy = flight.usage && decoderFor(this.headers);
    copy?.on('data', (chunk: Buffer) => flight.meter(chunk));
    const start = this.#held.bytes;
    if (start.length > 0) {
      copy?.write(start);
      client.write(start);
    } else if (message.readableLength === 0 && !message.complete) {
      // The first event of a stream may be long in coming.
      client.flushHeaders();
    }

    const over = () => {
      // Ending the response would pass a cut body off as whole.
      if (message.readableEnded) client.end();
      else client.destroy();
      if (copy && !copy.closed) copy.on('close', () => flight.finish()).end();
      else flight.finish();
    };
    if (message.closed) over();
    else message.on('close', over).pipe(client);
    message.on('data', (chunk: Buffer) => {
      copy?.write(chunk);
      if (!message.isPaused()) flight.expect();
    });
    message.on('pause', () => flight.rest()).on('resume', () => flight.expect());
  }
}
