import { unescape as decode } from 'node:querystring';
import { show } from '../../core/errors.js';
import { Failure } from '../exit.js';
import { withoutFragment } from './fragment.js';
import type { HeaderSecret } from './headers.js';
import { MIN_SECRET_CHARS } from './redactor.js';
import { readVariable } from './variable.js';

const CURE = "--query-env takes a parameter and a variable's name, with no $, as in api_key=MY_KEY.";

/** The parameters of `--query-env`. They are in a URL only while it is sent. */
export class QueryKeys {
  readonly secrets: HeaderSecret[] = [];

  constructor(flags: readonly string[] = []) {
    for (const text of flags) {
      const [, name, variable] = /^\s*([^\s=&?#]+)\s*=\s*(\S+)\s*$/.exec(text) ?? [];
      if (!name || !variable) throw new Failure(CURE);
      if (this.#has(name)) throw new Failure(`--query-env gives ${show(name)} twice. Give it once.`);
      this.secrets.push({ name, value: readVariable(variable, `for ${show(name)}`, CURE) });
    }
  }

  addTo(url: string): string {
    if (this.secrets.length === 0) return url;
    const added = this.secrets.map(({ name, value }) => parameter(name, value));
    return editQuery(url, (name) => this.#has(name), added);
  }

  removeFrom(url: string): string {
    return this.secrets.length === 0 ? url : editQuery(url, (name) => this.#has(name));
  }

  /** For another origin, to which a redirect may pass a key on under any name. It may have an `api_key` of its own. */
  withheldFrom(url: string): string {
    if (this.secrets.length === 0) return url;
    const isOurs = (name: string, value: string) =>
      this.#areIn(value) || this.secrets.some((secret) => secret.name === name && secret.value === value);
    const rest = editQuery(url, isOurs);
    if (!this.#areIn(withoutFragment(rest))) return rest;
    // The code marks it as an error that no retry cures.
    const cause = new Error('a redirect to another origin has the key of --query-env in its path');
    throw new TypeError('fetch failed', { cause: Object.assign(cause, { code: 'ERR_INVALID_REDIRECT' }) });
  }

  #has(name: string): boolean {
    return this.secrets.some((secret) => secret.name === name);
  }

  #areIn(text: string): boolean {
    // A form writes a space as a plus.
    const spaced = (each: string) => each.replaceAll('+', ' ');
    const spellings = [text, decode(text), decode(decode(text))].map(spaced);
    return this.secrets.some(({ name, value }) => {
      const telling = value.length < MIN_SECRET_CHARS ? `${name}=${value}` : value;
      return spellings.some((spelling) => spelling.includes(spaced(telling)));
    });
  }
}

export function parameter(name: string, value: string): string {
  return `${encodeURIComponent(name)}=${encodeURIComponent(value)}`;
}

/** Works on the text, because `URLSearchParams` would respell the parameters that stay, and a signature covers those. */
export function editQuery(
  text: string,
  isDropped: (name: string, value: string) => boolean,
  added: readonly string[] = [],
): string {
  const url = new URL(text);
  const kept = url.search
    .slice(1)
    .split('&')
    .filter((pair) => {
      const [name = '', ...value] = pair.split('=');
      return pair !== '' && !isDropped(decode(name), decode(value.join('=')));
    });
  url.search = [...kept, ...added].join('&');
  return url.href;
}
