// Reads one line of a list. A URL parser accepts almost any text, so what may be more than a URL is refused here.
import { show } from '../../../core/errors.js';
import type { Problem, Wanted } from '../entry.js';
import { mayHaveMore } from './columns.js';

/** Servers refuse URLs a quarter as long. */
export const MAX_URL_CHARS = 65_536;

/** `undefined` stands for a blank line or a comment. */
export type ParsedLine = Wanted | Problem | undefined;

export const NOT_UTF8: Problem = { problem: 'it is not UTF-8 text; save the list as UTF-8' };
export const TOO_LONG: Problem = { problem: `it is longer than ${MAX_URL_CHARS} characters` };

export const SCHEME = /^https?:\/\//i;
const HAS_SECOND_URL = /\shttps?:\/\//i;
/** Text copied from a page or a document brings invisible marks with it. */
const PADDING = /[\s\p{Cf}\p{Cc}]/u;
/** A lone quote mark before a separator ends a column. Any other is part of the URL. */
const IN_QUOTES = /^\s*(["'])((?:""(?=.)|(?!"".|\1[\s,;|]).)*)\1\s*(?:\s#.*)?$/;
const NAME_COLUMN = 'if the list is a table, add --column 1';
const IF_ONE_URL = 'if it is all one URL, put it in quotes or use --whole-lines';

/** With `isWhole`, the user says that nothing follows a URL. */
export function parseLine(line: string, isWhole = false): ParsedLine {
  if (isBlank(line)) return undefined;
  if (line.length > MAX_URL_CHARS) return TOO_LONG;
  const { text, quoted } = unwrap(line);
  if (text === '') return undefined;
  if (/^["']https?:.*["']\s*[,;|\s]|^https?:.*\t/i.test(text))
    return { problem: `it has more than one column; ${NAME_COLUMN}` };
  if (
    !quoted &&
    !isWhole &&
    SCHEME.test(text) &&
    !HAS_SECOND_URL.test(text) &&
    !hasStrayHash(text) &&
    mayHaveMore(text)
  )
    return { problem: `it seems to have a note or a column after the URL; ${NAME_COLUMN}, or ${IF_ONE_URL}` };
  return parseUrl(text);
}

/** A line that holds an id. */
export function unwrapId(line: string): string {
  if (isBlank(line)) return '';
  return trim(inQuotes(line) ?? line.replace(/\s#(\s.*)?$/, ''));
}

/** pandas adds `.0` to a column of whole numbers that has a gap. A shorter number may be a version. */
export function idInCell(cell: string): string {
  return cell.replace(/^(\d{5,})\.0$/, '$1');
}

/** Comments too, and the fences of a list that was copied from Markdown. */
export function isBlank(line: string): boolean {
  return /^[\s\p{Cf}]*(#|```\w*\s*$|$)/u.test(line);
}

/** Reads text that is meant to be one URL, such as a cell. */
export function parseUrl(text: string): Wanted | Problem {
  if (text.length > MAX_URL_CHARS) return TOO_LONG;
  if (isGarbled(text)) return NOT_UTF8;
  if (!SCHEME.test(text)) return { problem: `${showBadUrl(text)} does not start with http:// or https://` };
  // The URL parser would drop a tab or a line break, and so join the two parts.
  if (/[\t\n\r]/.test(text) || HAS_SECOND_URL.test(text))
    return { problem: 'it has more than one column or URL; give each URL a line of its own' };
  if (hasStrayHash(text))
    return { problem: 'nothing after its # would be sent; write %23 for a # that is part of the URL' };
  const url = URL.parse(text);
  if (!url) return { problem: `${showBadUrl(text)} is not a valid URL` };
  if (url.username || url.password) {
    return { problem: 'it holds a user name or password, which the output would repeat; use --header-env' };
  }
  if (/\?.*&amp;/.test(text)) return { problem: 'it has the &amp; of HTML in its query; write & alone' };
  return { text, url };
}

/** Takes away a comment, padding and quotes. */
function unwrap(line: string): { text: string; quoted: boolean } {
  const padded = line.replaceAll('\u200b', '');
  const inner = inQuotes(padded);
  if (inner !== undefined) return { text: trim(inner), quoted: true };
  const bare = trim(padded);
  const at = bare.search(/(^|\s)#/);
  // `?q=color #fff` is more likely a search than a comment.
  const comment = at === 0 || (at > 0 && !/\?\S+ #\S/.test(bare.slice(0, at + 3)));
  return { text: comment ? trim(bare.slice(0, at)) : bare, quoted: false };
}

function inQuotes(line: string): string | undefined {
  // A spreadsheet doubles the quotes inside a cell.
  return line.length > MAX_URL_CHARS ? undefined : IN_QUOTES.exec(line)?.[2]?.replaceAll('""', '"');
}

export function trim(text: string): string {
  const isPadding = (at: number) => text[at] !== '\0' && PADDING.test(text.charAt(at));
  let [start, end] = [0, text.length];
  while (start < end && isPadding(start)) start++;
  while (end > start && isPadding(end - 1)) end--;
  return text.slice(start, end);
}

/** Whether it was decoded from another encoding than its own. */
export function isGarbled(text: string): boolean {
  return /[\0\ufffd]/.test(text);
}

/** Whether a `#` is likely to be meant as text, as in `?q=C# tips` or `?color=#fff`, and not to start a fragment. */
function hasStrayHash(text: string): boolean {
  const at = text.indexOf('#');
  if (at < 0) return false;
  const [before, after] = [text.slice(0, at), text.slice(at + 1)];
  if (/\s$/.test(before) || /^(\+|%20|\s)/.test(after)) return true;
  const letter = /(?:[=+/\s]|%20)([a-z])$/i.exec(before)?.[1];
  const isLanguage = letter !== undefined && /[CF]/i.test(letter);
  if (!before.includes('?')) return isLanguage && /^($|\/)|\s/.test(after);
  if (isLanguage || (letter !== undefined && after === '')) return true;
  return /(=|\+|%20)$/.test(before) || /\s|^[^=?]*&/.test(after);
}

/** A URL without its query, which may hold a key. */
export function showUrl(text: string): string {
  return show(text.replace(/[?#].*/s, '?…'));
}

/** In text that is no URL, nothing tells where a password begins, nor whether a word is a key. Only a host is shown. */
function showBadUrl(text: string): string {
  const [start] = /^(\S{0,8}:\/+[^\s/?#]*|[a-z\d.-]+\.[a-z]{2,12}(?=[:/?]|$))/.exec(text) ?? [];
  return start === undefined || text.includes('@') ? 'it' : show(start === text ? text : `${start}…`);
}
