// Finds the next page in a response, as `--next` says.
import { show } from '../../core/errors.js';
import { isObject, parseJson } from '../../http/json.js';
import { Failure } from '../exit.js';
import type { Entry, Problem } from './entry.js';
import { withoutFragment } from './fragment.js';
import { membersOf } from './json-source.js';
import { MAX_URL_CHARS } from './list/line.js';
import { editQuery, parameter } from './query-keys.js';
import { type PagesEnd, Scrolls, scrollOn } from './scroll.js';

const FORM = /^(?:([^\s=&?#]+)\s*=\s*)?\$?\.?([^=.][^=]*)$/;
const LINK = /<([^<>]*)>((?:"(?:[^"\\]|\\.)*"|[^"<,])*)/g;
const LINK_PARAMETER = /;\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s;]*))/g;
/** Any text resolves to some URL, so a cursor has to be told from a link by its looks. */
const LIKE_LINK = /^(https?:\/\/|\.{0,2}\/)|\?|\.(json|html?|xml)$/i;

export class NextPage {
  /** The flag's value, in one spelling. */
  readonly rule: string;
  /** Some page had the link or field, so the flag is spelled rightly. */
  wasFound = false;
  /** `undefined` for the Link header. */
  readonly #path: string | undefined;
  /** The parameter that takes a cursor. Without one, the field is a link. */
  readonly #parameter: string | undefined;
  readonly #scrolls = new Scrolls();

  constructor(flag: string) {
    const [, name, path] = FORM.exec(flag.trim()) ?? [];
    if (!path) {
      throw new Failure(
        `--next takes link, a field such as meta.next, or a parameter and a field such as cursor=meta.next; got ${show(flag)}.`,
      );
    }
    this.#parameter = name;
    this.#path = /^link$/i.test(flag.trim())
      ? undefined
      : path.replace(/\[(-?\d+)\]/g, '.$1').replace(/^\./, '');
    this.rule = this.#path === undefined ? 'link' : `${name ?? ''}=${this.#path}`;
  }

  /** The URL of the page after `entry`, or `undefined` if it is the last. `base` is where its answer came from. */
  find(
    entry: Entry,
    base: string,
    headers: Headers,
    readText: () => string,
  ): string | Problem | PagesEnd | undefined {
    const text = this.#path === undefined ? '' : readText().trim();
    const json = text === '' ? undefined : parseJson(text);
    const found = this.#path === undefined ? this.#inHeader(headers) : this.#inBody(this.#path, text, json);
    if (typeof found === 'object') return found;
    const name = this.#parameter;
    const repeatsCursor = name !== undefined && new URL(entry.text).searchParams.get(name) === found;
    const end = name === undefined ? undefined : this.#scrolls.check(entry, json, repeatsCursor);
    if (end || found === undefined) return end;
    if (found.length > MAX_URL_CHARS || /\p{Cs}/u.test(found))
      return { problem: 'its next page has no valid URL' };
    if (repeatsCursor) return scrollOn(entry.text, json);
    if (name)
      return editQuery(withoutFragment(entry.text), (each) => each === name, [parameter(name, found)]);
    const url = URL.parse(found, base);
    if (!url || url.username || url.password) return { problem: 'its next page has no valid URL' };
    url.hash = '';
    return url.href;
  }

  #inHeader(headers: Headers): string | undefined {
    // A header is read a byte to a letter, but servers write raw UTF-8 there.
    const links = Buffer.from(headers.get('link') ?? '', 'latin1').toString();
    this.wasFound ||= links !== '';
    for (const [, target, parameters = ''] of links.matchAll(LINK)) {
      const rel = [...parameters.matchAll(LINK_PARAMETER)].find(([, name]) => name?.toLowerCase() === 'rel');
      if (/(^|\s)'?next'?(\s|$)/i.test(rel?.[2] ?? rel?.[3] ?? '')) return target;
    }
    return undefined;
  }

  #inBody(path: string, text: string, json: unknown): string | Problem | undefined {
    if (text === '') return undefined;
    if (json === undefined) return { problem: `the body is not JSON, so it has no ${show(path)} for --next` };
    const { value, steps } = lookUp(json, path);
    this.wasFound ||= value !== undefined;
    if (value === undefined || value === null || value === false || value === '') return undefined;
    if (typeof value !== 'string' && typeof value !== 'number')
      throw new Failure(`--next must name a link or a cursor, and ${show(path)} is ${show(value)}.`);
    if (this.#parameter)
      return typeof value === 'string'
        ? value
        : steps.reduce((part, step) => membersOf(part).get(step) ?? '', text);
    if (typeof value === 'string' && LIKE_LINK.test(value)) return value;
    throw new Failure(
      `${show(path)} holds a cursor, not a URL. Name the parameter that takes it, as in --next cursor=${path}.`,
    );
  }
}

/** A name may have dots of its own, as `@odata.nextLink` does. -1 is an array's last item. */
function lookUp(json: unknown, path: string): { value: unknown; steps: string[] } {
  const words = path.split('.');
  const steps: string[] = [];
  let value = json;
  while (words.length > 0) {
    const parent = value;
    if (!isObject(parent)) return { value: parent === null ? null : undefined, steps };
    if (Array.isArray(parent) && Number(words[0]) < 0) words[0] = String(parent.length + Number(words[0]));
    const length =
      words.findLastIndex((_, at) => Object.hasOwn(parent, words.slice(0, at + 1).join('.'))) + 1;
    if (length === 0) return { value: undefined, steps };
    const step = words.splice(0, length).join('.');
    steps.push(step);
    value = parent[step];
  }
  return { value, steps };
}
