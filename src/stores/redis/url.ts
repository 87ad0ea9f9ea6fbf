import { InvalidInput } from '../../core/errors.js';

export interface Address {
  host: string;
  port: number;
}

/** What a URL says. */
export interface Target extends Address {
  tls: boolean;
  family: number;
  db: number;
  /** AUTH's arguments: none, a password, or a user and a password. */
  auth: string[];
  /** The URL without user, password or query. */
  location: string;
}

const DEFAULT_PORT = 6379;
// The login runs to the last "@": generated passwords hold "/", "#" and "?", and are pasted unescaped.
const PARTS = /^((?:redis|valkey)s?):\/\/(?:(.*)@)?([^@]*)$/is;

/** No part of a URL that did not parse is shown, because any part may be the password. */
function refuse(problem: string): never {
  throw new InvalidInput(
    `The Redis URL ${problem}. Write it like redis://user:password@host:6379/0, or rediss://… for TLS. ` +
      'It is not shown here, because it may hold a password.',
  );
}

function unescaped(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    // A "%" that starts no escape is part of the password.
    return text;
  }
}

function parseLogin(login: string): string[] {
  // Else "host?password=a@b" would be sent, as a password, to the host "b".
  if (/[?&]\w+=/.test(login)) refuse('has an "@" after what looks like a query; percent-encode the password');
  const colon = login.indexOf(':');
  // With no colon it is a password, as for redis-cli.
  const password = unescaped(login.slice(colon + 1));
  if (colon > 0) return [unescaped(login.slice(0, colon)), password];
  return password ? [password] : [];
}

export function parseUrl(text: string): Target {
  const [, scheme, login = '', rest] = PARTS.exec(text.trim()) ?? [];
  if (!scheme) refuse('does not start with redis://, rediss://, valkey:// or valkeys://');
  if (!URL.canParse(`${scheme}://${rest}`)) refuse('has a host or port that is not valid');
  const url = new URL(`${scheme}://${rest}`);
  if (!url.hostname) refuse('names no host');
  if (url.hash) refuse('has a "#" after the host');
  const {
    db = url.pathname.replace(/^\/|\/$/g, ''),
    family = '0',
    ...others
  } = Object.fromEntries(url.searchParams);
  if (Object.keys(others).length > 0) {
    refuse(
      'has a query other than db or family; for other settings, pass a client of your own to redisStore',
    );
  }
  if (!/^\d{0,9}$/.test(db)) refuse('has a database that is not a number');
  if (!/^[046]$/.test(family)) refuse('has a family other than 0, 4 or 6');
  const port = Number(url.port || DEFAULT_PORT);
  return {
    host: url.hostname.replace(/^\[|\]$/g, ''),
    port,
    tls: url.protocol === 'rediss:' || url.protocol === 'valkeys:',
    family: Number(family),
    db: Number(db),
    auth: parseLogin(login),
    location: `${url.protocol}//${url.hostname}:${port}${Number(db) ? `/${Number(db)}` : ''}`,
  };
}
