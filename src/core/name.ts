import { isPlainAscii, MAX_TEXT } from './duration.js';
import { InvalidInput, show } from './errors.js';

const MAX_KEY = 16_384;

/** The one spelling of a quota's name, so that `OpenAI` and `openai ` share a quota. */
export function parseName(value: unknown): string {
  const lower = typeof value === 'string' ? value.trim().toLowerCase() : '';
  const plain = isPlainAscii(lower);
  const name = plain ? lower : lower.normalize('NFC');
  if (name && name.length <= MAX_TEXT && (plain || !/[\p{Cc}\p{Cs}]/u.test(name))) return name;
  throw new InvalidInput(
    `name must be 1 to ${MAX_TEXT} characters with no control characters, like "github"; got ${show(value)}.`,
  );
}

/** A key may be a credential, so the error never shows it. */
export function parseKey(value: unknown): string | undefined {
  if (value === undefined || (typeof value === 'string' && value.length <= MAX_KEY)) return value;
  const got = typeof value === 'string' ? `${value.length} characters` : `a value of type ${typeof value}`;
  throw new InvalidInput(
    `key must be text of at most ${MAX_KEY} characters, like "example.com"; got ${got}.`,
  );
}
