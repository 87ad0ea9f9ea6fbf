// Some servers, such as Crossref's, give the same cursor for every page and keep the place themselves. Such pages are
// told apart by a fragment, which is never sent: a digest of the items on the page before.
import { hash } from 'node:crypto';
import { isObject } from '../../http/json.js';
import type { Entry } from './entry.js';
import { withoutFragment } from './fragment.js';

const MARK = /^[^#]*#after-[\da-f]{16}$/;
const MAX_DEPTH = 4;

export const START_AGAIN = "To start again, delete that line's pages from the output";

/** An answer that is not saved, and ends its pages. With no `gap`, it only repeats the last page. */
export interface PagesEnd {
  /** Why pages may be missing. */
  gap: string | undefined;
}

const MOVED_ON = {
  gap: 'its server keeps the place, and may have moved on at a request whose answer was lost',
};
const WENT_BACK = { gap: 'its server keeps the place, and has gone back to an earlier page' };

export function isScrolled(url: string): boolean {
  return MARK.test(url);
}

/** Follows the cursors that stay the same. */
export class Scrolls {
  /** For each first page, the digests of its own items and of those that a repeated cursor has brought. */
  readonly #seen = new WeakMap<Entry, Set<string>>();

  /** Why the answer to `entry` is not the page that follows the last one saved, if it may not be. */
  check(entry: Entry, json: unknown, repeatsCursor: boolean): PagesEnd | undefined {
    const { text, page } = entry;
    if (page && !repeatsCursor && !isScrolled(text)) return undefined;
    const mark = markOf(json);
    if (mark && text.endsWith(mark)) return { gap: undefined };
    // A cursor that has changed before may repeat to say that this is the end. The next request shows if it does.
    if (page?.mayHaveMoved && (isScrolled(text) || page.number === 2)) return MOVED_ON;
    if (!mark) return undefined;
    const first = page?.first ?? entry;
    const seen = (page && this.#seen.get(first)) ?? new Set<string>();
    if (isScrolled(text) && seen.has(mark)) return WENT_BACK;
    this.#seen.set(first, seen.add(mark));
    return undefined;
  }
}

/** The page after `url`, whose answer repeats its cursor. There is none if that answer has no items. */
export function scrollOn(url: string, json: unknown): string | undefined {
  const mark = markOf(json);
  return mark && withoutFragment(url) + mark;
}

function markOf(json: unknown): string | undefined {
  const lists = listsIn(json, MAX_DEPTH);
  return lists.length > 0 ? `#after-${hash('sha256', JSON.stringify(lists)).slice(0, 16)}` : undefined;
}

/** The other fields may change with every answer, as a time does. */
function listsIn(json: unknown, depth: number): unknown[][] {
  if (Array.isArray(json)) return json.length > 0 ? [json] : [];
  return isObject(json) && depth > 0 ? Object.values(json).flatMap((value) => listsIn(value, depth - 1)) : [];
}
