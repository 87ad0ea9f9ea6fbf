import type { IncomingMessage } from 'node:http';
import type { Clock } from '../../core/clock.js';

/** The start of a message's body, held in memory while the rest stays in its stream. */
export class Held {
  readonly #message: IncomingMessage;
  #chunks: Buffer[] = [];
  #length = 0;

  constructor(message: IncomingMessage) {
    this.#message = message;
  }

  get bytes(): Buffer {
    if (this.#chunks.length !== 1) this.#chunks = [Buffer.concat(this.#chunks)];
    return this.#chunks[0] as Buffer;
  }

  /** Gives up what it holds, with no copy made, to a stream that goes on from there. */
  take(): Buffer[] {
    this.#length = 0;
    return this.#chunks.splice(0);
  }

  /** Reads until it holds more than `maxBytes`, `maxMs` have passed, or the body has ended or broken. */
  fill(maxBytes: number, maxMs: number, clock: Clock): Promise<void> {
    const message = this.#message;
    return new Promise((resolve) => {
      if (this.#length > maxBytes || message.readableEnded || message.destroyed) return resolve();
      const stop = () => {
        cancel?.();
        message.pause().off('data', keep).off('end', stop).off('close', stop);
        resolve();
      };
      const keep = (chunk: Buffer) => {
        this.#chunks.push(chunk);
        this.#length += chunk.length;
        if (this.#length > maxBytes) stop();
      };
      const cancel = maxMs < Infinity ? clock.after(maxMs, stop) : undefined;
      message.on('data', keep).on('end', stop).on('close', stop).resume();
    });
  }
}
