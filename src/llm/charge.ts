import type { LlmApi } from './apis.js';
import type { Tokens, Usage } from './usage.js';

/** `actual` settles a call at its real usage. `reserved` refunds nothing, but still charges usage above the estimate. */
export type Charge = 'actual' | 'reserved';

export interface Reservation extends Tokens {
  host: string;
  api: LlmApi;
  model: string | undefined;
  /** Whether the request itself caps its output. */
  capped: boolean;
}

/** Regional endpoints are subdomains. */
const OPENAI_HOST = /(^|\.)api\.openai\.com$/;

// A model's name tells its provider behind a gateway or proxy, but only in that provider's own API:
// other servers copy the APIs and count in their own way.
const isAnthropic = ({ host, api, model = '' }: Reservation): boolean =>
  host === 'api.anthropic.com' || (api === 'anthropic-messages' && /claude/i.test(model));
const isGoogle = ({ host, api, model = '' }: Reservation): boolean =>
  host === 'generativelanguage.googleapis.com' || (api.startsWith('gemini-') && /gemini/i.test(model));

/** The part of a reservation that the provider holds on to, whatever the call really used. */
function kept(reservation: Reservation, charge: Charge | undefined): Tokens {
  if (charge === 'reserved') return reservation;
  if (charge === 'actual' || isAnthropic(reservation) || isGoogle(reservation))
    return { input: 0, output: 0 };
  // OpenAI keeps the cap that a request states. With none, the reserved output was only our guess.
  if (OPENAI_HOST.test(reservation.host) && !reservation.capped)
    return { input: reservation.input, output: 0 };
  return reservation;
}

/** Anthropic's limits leave out cache reads, except for some models of the Claude 3 generation. */
function cacheReadsAreFree(reservation: Reservation): boolean {
  return isAnthropic(reservation) && !/claude-3/i.test(reservation.model ?? '');
}

export function inUnits({ input, output }: Tokens): Record<string, number> {
  return { tokens: input + output, 'input-tokens': input, 'output-tokens': output };
}

/**
 * What a finished call counts for, in each unit whose reservation it changes. The others are left out:
 * the limiter holds an estimate above a whole limit at that limit, and must not be given it again as a debt.
 */
export function settle(reservation: Reservation, usage: Usage, charge?: Charge): Record<string, number> {
  const input = usage.input + (cacheReadsAreFree(reservation) ? 0 : (usage.cacheReads ?? 0));
  const floor = inUnits(kept(reservation, charge));
  const reserved = inUnits(reservation);
  return Object.fromEntries(
    Object.entries(inUnits({ input, output: usage.output }))
      .map(([unit, used]) => [unit, Math.max(used, floor[unit] ?? 0)] as const)
      .filter(([unit, amount]) => amount !== reserved[unit]),
  );
}
