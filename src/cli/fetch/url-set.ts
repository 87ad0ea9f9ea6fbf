import { hash } from 'node:crypto';
import { Failure } from '../exit.js';
import { grouped } from '../output.js';

/** A `Set` holds 16 million at most. */
const MAX_URLS = 10_000_000;

/** Remembers URLs by a digest, in the same few bytes each. Spellings of one request count as one URL. */
export class UrlSet {
  readonly #digests = new Set<string>();

  has(url: URL): boolean {
    return this.#digests.has(digest(url));
  }

  /** Returns whether it is new. */
  add(url: URL): boolean {
    const before = this.#digests.size;
    if (before > MAX_URLS) {
      throw new Failure(
        `One output takes at most ${grouped(MAX_URLS)} URLs. Split the list, with an --out for each part.`,
      );
    }
    return this.#digests.add(digest(url)).size > before;
  }
}

function digest(url: URL): string {
  // The fragment is never sent.
  return hash('sha256', url.href.replace(/#.*/, ''), 'binary');
}
