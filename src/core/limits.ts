import { exact, MAX_DURATION_MS, MAX_TEXT, readSpanMs, spellWindow, tidy } from './duration.js';
import { InvalidInput, show } from './errors.js';

export const REQUESTS = 'requests';
export const CONCURRENT = 'concurrent';

export interface Limit {
  /** The canonical spelling, which is also its identity. */
  text: string;
  kind: 'window' | 'bucket' | 'concurrent';
  /** `requests`, a named unit, or `concurrent`. */
  unit: string;
  /** So many per `windowMs`. */
  amount: number;
  windowMs: number;
  /** The most that can be in use at once: the amount, or a bucket's burst. */
  capacity: number;
}

const MAX_LIMITS = 32;
const MAX_AMOUNT = 1e15;

const NUMBER = String.raw`(\d[\d,_.']*(?: \d{3}(?!\d))*|\.\d+)(?: ?(k|m|b|thousand|million|billion)(?![a-z]))?`;
const SLOTS = new RegExp(
  `^${NUMBER} ?(?:concurrent(?:ly)?|parallel|simultaneous|in[ -]flight)(?: (?:request|call|connection)s?)?$`,
);
const BURST = new RegExp(`,? ?\\(?burst(?: of)? ?[=:]? ?${NUMBER}\\)?$`);
const ABBREVIATED = new RegExp(`^${NUMBER} ?(r|q|t|it|ot)p([smhd])$`);
const RATE = new RegExp(
  `^${NUMBER} ?([a-z][a-z0-9_ -]*?)??(?: ?/ ?|(?<![a-z]) ?(?:per) | (?:per|every|each|an?|in) )(.+)$`,
);

const ABBREVIATIONS: Readonly<Record<string, string>> = {
  t: 'tokens',
  it: 'input-tokens',
  ot: 'output-tokens',
};
const SCALES: Readonly<Record<string, number>> = {
  k: 1e3,
  thousand: 1e3,
  m: 1e6,
  million: 1e6,
  b: 1e9,
  billion: 1e9,
};

/** The one spelling of a unit, whether it comes from a limit or a cost: `Input Tokens` is `input-tokens`. */
export function normalUnit(text: string): string {
  const unit = tidy(text.replace(/([a-z])([A-Z][a-z])/g, '$1-$2')).replace(/[ _]/g, '-');
  if (/^((api|http)-)?(r|reqs?|requests?|calls?|quer(y|ies)|times?)$/.test(unit)) return REQUESTS;
  return unit.replace(/(^|-)(token|tok)$/, '$1tokens');
}

/** Reads one limit or a list. Equal limits count once. */
export function parseLimits(option: string, value: unknown): Limit[] {
  const texts: unknown[] = Array.isArray(value) ? value : [value];
  if (texts.length > MAX_LIMITS) {
    throw new InvalidInput(`${option} has ${texts.length} limits. Give at most ${MAX_LIMITS}.`);
  }
  const limits = Array.from(texts, (text) => {
    if (typeof text === 'string') return parseLimit(text);
    throw new InvalidInput(`${option} must be text such as "10/s", or a list of them; got ${show(text)}.`);
  });
  return [...new Map(limits.map((limit) => [limit.text, limit])).values()];
}

export function parseLimit(source: string): Limit {
  const refuse: Refuse = (problem) => {
    throw new InvalidInput(`The limit ${show(source)} ${problem}.`);
  };
  if (source.length > MAX_TEXT) refuse(`is longer than ${MAX_TEXT} characters. Write it like "10/s"`);
  const text = tidy(source).replace(/\.$/, '');

  const slots = SLOTS.exec(text);
  if (slots) {
    const amount = readNumber(slots, refuse);
    if (!Number.isInteger(amount)) refuse('needs a whole number of calls, like "4 concurrent"');
    return {
      text: `${amount} concurrent`,
      kind: 'concurrent',
      unit: CONCURRENT,
      amount,
      windowMs: 0,
      capacity: amount,
    };
  }

  const burstMatch = BURST.exec(text);
  const rate = readRate(burstMatch ? text.slice(0, burstMatch.index).trim() : text, refuse);
  const burst = burstMatch ? readNumber(burstMatch, refuse) : rate.impliedBurst;
  if (burst !== undefined && !Number.isInteger(burst)) refuse('needs a whole burst, like "8/s burst 40"');
  return makeLimit(rate, burst, refuse);
}

type Refuse = (problem: string) => never;

interface Rate {
  unit: string;
  amount: number;
  windowMs: number;
  impliedBurst?: number | undefined;
}

function readRate(text: string, refuse: Refuse): Rate {
  const short = ABBREVIATED.exec(text);
  const match = short ?? RATE.exec(text);
  const period = match?.[4] ?? '';
  const windowMs = readSpanMs(/^[\d.]/.test(period) ? period : `1${period}`);
  if (!match || windowMs === undefined) {
    return refuse(
      'cannot be read. Write it like "10/s", "100/5min", "30000 tokens/min", "8/s burst 40" or "4 concurrent", ' +
        'and give several limits one by one',
    );
  }
  const word = match[3] ?? REQUESTS;
  const unit = short ? (ABBREVIATIONS[word] ?? REQUESTS) : normalUnit(word);
  // A unit becomes an object's key, "10 concurrent/s" is no rate, and "1e3/s" has no unit.
  if (unit.length > 40 || unit in Object.prototype || /concurrent|^e\d/.test(unit)) {
    refuse('has a unit that cannot be used. Write it like "30000 tokens/min" or "4 concurrent"');
  }
  // nginx's own spelling, which spaces requests evenly.
  const impliedBurst = /\dr\/[sm]$/.test(text) ? 1 : undefined;
  return { unit, amount: readNumber(match, refuse), windowMs, impliedBurst };
}

function readNumber([, digits = '', scale]: RegExpExecArray, refuse: Refuse): number {
  // "1,5" and "30.000" mean different numbers in different countries.
  const grouped = /^[1-9]\d{0,2}([,_' ]\d{3})+(\.\d+)?$/.test(digits);
  const plain = /^(\d+|\d*\.\d+)$/.test(digits) && !/^[1-9]\d{0,2}\.\d{3}$/.test(digits);
  if (!grouped && !plain) {
    refuse(`has an ambiguous number, ${show(digits)}. Write it like "1.5/s" or "1500/s"`);
  }
  const amount = exact(Number(digits.replace(/[,_' ]/g, '')) * (scale ? (SCALES[scale] ?? 1) : 1));
  if (amount === 0) refuse('would never allow a call. Use an amount above 0, like "1/s"');
  if (amount > MAX_AMOUNT) refuse('is too large. Use an amount up to 10^15, or leave the limit out');
  return amount;
}

function makeLimit({ unit, amount, windowMs }: Rate, burst: number | undefined, refuse: Refuse): Limit {
  // A window holds whole calls: 0.5/s is one per 2 s, and 2.5/s is two per 800 ms.
  const whole = burst === undefined && unit === REQUESTS ? Math.max(1, Math.floor(amount)) : amount;
  const wholeMs = Math.ceil(exact((windowMs * whole) / amount));
  const capacity = burst ?? whole;
  if (windowMs < 1 || (wholeMs * Math.max(capacity, whole)) / whole > MAX_DURATION_MS) {
    refuse('needs a window from 1 ms to 10 years, like "10/s"');
  }
  const head = unit === REQUESTS ? `${whole}` : `${whole} ${unit}`;
  const text = `${head}/${spellWindow(wholeMs)}${burst === undefined ? '' : ` burst ${burst}`}`;
  return {
    text,
    kind: burst === undefined ? 'window' : 'bucket',
    unit,
    amount: whole,
    windowMs: wholeMs,
    capacity,
  };
}
