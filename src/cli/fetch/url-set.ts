import { hash } from 'node:crypto';
import { Failure } from '../exit.js';
import { grouped } from '../output.js';
import { type Label, labelFor } from './entry.js';
import { withoutFragment } from './fragment.js';
import type { HeaderSecret } from './headers.js';
import { isScrolled } from './scroll.js';
import { fingerprint, isPlaceholder, placeholder, type Suspect, type UrlSecrets } from './url-secrets.js';

/** A `Set` holds 16 million at most. */
const MAX_URLS = 10_000_000;

/** What the URLs of one host have given an unclear parameter, such as `key`. */
export interface Usage {
  /** The fingerprint of its first value. */
  readonly value: string;
  /** The first URL, apart from its secrets. */
  readonly request: string;
  /** How many URLs have the first value. */
  urls: number;
  /** It has had another value too. */
  varies: boolean;
  /** Two URLs differ in it and nothing else, so it chooses the answer. */
  selects: boolean;
}

/**
 * The URLs of a list or of an output, each as a digest. Spellings of one request count as one URL, and a URL is
 * found again after its credential has changed. Requests with different labels are different, whatever their URLs.
 */
export class UrlSet {
  /** Some URL had a credential in the clear. */
  holdsCredentials = false;
  readonly #secrets: UrlSecrets;
  readonly #digests = new Set<string>();
  /** For URLs with credentials: each as it is sent, and the number of accounts where there are several. */
  readonly #sent = new Set<string>();
  readonly #accounts = new Map<string, number>();
  /** For URLs with unclear parameters: each without their values. */
  readonly #requests = new Set<string>();
  readonly #usages = new Map<string, Usage>();

  constructor(secrets: UrlSecrets) {
    this.#secrets = secrets;
  }

  has(url: URL, account: number, label: Label = {}): boolean {
    if (this.holdsCredentials && this.#sent.has(asSent(url, label))) return true;
    return this.#digests.has(this.identify(url, account, label));
  }

  /** Whether it has this URL with any values of its unclear parameters. */
  hasLike(url: URL): boolean {
    return this.#requests.has(this.#request(url));
  }

  usageOf(host: string, name: string): Readonly<Usage> | undefined {
    return this.#usages.get(`${host} ${name}`);
  }

  /**
   * Adds a URL of the list. Returns `undefined` if it has it already, and otherwise its account: 1, or 2 for the
   * same URL with a second credential, and so on. `/me?access_token=…` has a different answer for each.
   */
  add(url: URL, label: Label = {}, credentials: readonly HeaderSecret[] = []): number | undefined {
    const suspects = this.#secrets.find(requestOf(url));
    const identity = this.identify(url, 1, label);
    const hasCredentials = credentials.length > 0 || suspects.some(isInTheClear);
    const account = hasCredentials ? this.#nextAccount(asSent(url, label, credentials), identity) : 1;
    if (account === undefined) return undefined;
    return this.#store(url, account === 1 ? identity : this.identify(url, account, label), suspects)
      ? account
      : undefined;
  }

  /** Adds a later page, which has the account of its first. Returns whether it is new. */
  addPage(url: URL, account: number, label: Label): boolean {
    return this.#store(url, this.identify(url, account, label), []);
  }

  /**
   * Adds a URL of the output. Its lines are in the order of the answers, which tells nothing about accounts. So a
   * URL that it has with several credentials in the clear counts only with exactly those.
   */
  addSaved(url: URL, label: Label = {}): void {
    const suspects = this.#secrets.find(requestOf(url));
    const identity = this.identify(url, 1, label);
    const account = suspects.some(isInTheClear) ? this.#nextAccount(asSent(url, label), identity) : 1;
    if (account === 1) this.#store(url, identity, suspects);
    else if (account === 2) this.#digests.delete(identity);
  }

  /** `undefined` if it has the URL with these very credentials. */
  #nextAccount(sent: string, identity: string): number | undefined {
    this.holdsCredentials = true;
    if (!addNew(this.#sent, sent)) return undefined;
    const account = (this.#accounts.get(identity) ?? (this.#digests.has(identity) ? 1 : 0)) + 1;
    if (account > 1) this.#accounts.set(identity, account);
    return account;
  }

  /** Returns whether the URL is new. */
  #store(url: URL, identity: string, suspects: Suspect[]): boolean {
    if (this.#digests.size > MAX_URLS) {
      throw new Failure(
        `One output takes at most ${grouped(MAX_URLS)} URLs. Split the list, with an --out for each part.`,
      );
    }
    if (!addNew(this.#digests, identity)) return false;
    for (const suspect of suspects) if (suspect.role === 'unclear') this.#noteUsage(url, suspect);
    return true;
  }

  #noteUsage(url: URL, suspect: Suspect): void {
    const value = fingerprint(suspect.value);
    const request = this.#request(url);
    this.#requests.add(request);
    const key = `${url.host} ${suspect.name}`;
    const usage = this.#usages.get(key) ?? { value, request, urls: 0, varies: false, selects: false };
    this.#usages.set(key, usage);
    if (value === usage.value) usage.urls++;
    else usage.varies = true;
    if (value !== usage.value && request === usage.request) usage.selects = true;
  }

  /** The same for a URL of the list and for the way in which an output has it. */
  identify(url: URL, account: number, label: Label = {}): string {
    const masked = this.#secrets.rewrite(requestOf(url), ({ role, value }) => {
      if (role !== 'credential') return fingerprint(value);
      // An output has the account in its placeholder already.
      return /^REDACTED(-\d{1,8})?$/.test(value) ? value : placeholder(account);
    });
    return digest(masked + textOf(labelFor(label, account)));
  }

  #request(url: URL): string {
    const blank = ({ role, value }: Suspect) => (role === 'lookup' ? fingerprint(value) : placeholder(1));
    return digest(this.#secrets.rewrite(requestOf(url), blank));
  }
}

function asSent(url: URL, label: Label, credentials: readonly HeaderSecret[] = []): string {
  return digest([requestOf(url), textOf(label), ...credentials.map(({ value }) => value)].join('\n'));
}

function textOf({ id, request }: Label): string {
  return id === undefined && request === undefined ? '' : ` ${JSON.stringify([id, request])}`;
}

function isInTheClear({ role, value }: Suspect): boolean {
  return role === 'credential' && !isPlaceholder(value);
}

function addNew(set: Set<string>, item: string): boolean {
  return set.size < set.add(item).size;
}

/** A fragment is never sent, so only that of a scrolled page makes another request. */
function requestOf({ href }: URL): string {
  return isScrolled(href) ? href : withoutFragment(href);
}

function digest(text: string): string {
  return hash('sha256', text, 'binary');
}
