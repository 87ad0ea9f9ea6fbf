// Side copies of a body, for reading errors and usage. What the client gets never passes through here.
import { PassThrough, type Transform } from 'node:stream';
import zlib from 'node:zlib';

const DECODERS = new Map<string, (() => Transform) | undefined>([
  ['identity', () => new PassThrough()],
  ['gzip', zlib.createUnzip],
  ['x-gzip', zlib.createUnzip],
  ['deflate', zlib.createUnzip],
  ['br', zlib.createBrotliDecompress],
  // From Node 22.15.
  ['zstd', Reflect.get(zlib, 'createZstdDecompress')],
]);

/** A stream that closes quietly on bytes that it cannot decode. `undefined` for an unknown encoding. */
export function decoderFor(headers: Headers): Transform | undefined {
  const encoding = headers.get('content-encoding')?.toLowerCase() || 'identity';
  return DECODERS.get(encoding)?.().on('error', () => {});
}

/** Up to `maxBytes` of what `bytes`, which may be cut short, decode to. */
export function decodeStart(bytes: Buffer, headers: Headers, maxBytes: number): Promise<Uint8Array> {
  const decoder = decoderFor(headers);
  if (!decoder) return Promise.resolve(new Uint8Array());
  return new Promise((resolve) => {
    const chunks: Buffer[] = [];
    let length = 0;
    decoder.on('data', (chunk: Buffer) => {
      chunks.push(chunk);
      length += chunk.length;
      if (length >= maxBytes) decoder.destroy();
    });
    decoder.on('close', () => resolve(Buffer.concat(chunks, Math.min(length, maxBytes)))).end(bytes);
  });
}
