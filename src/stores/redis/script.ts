import { messageOf } from './failure.js';
import { digest } from './keys.js';
import type { Commands } from './link.js';

/** How long a receipt is kept. A refusal that took longer than this may be of a write that had landed. */
export const RECEIPT_MS = 5000;
/** A claim that seems to last longer was made before the server's clock was set back. */
export const MAX_CLAIM_MS = 500;

/**
 * Compare-and-set on a hash of `version` and `text`. It never looks inside the text.
 * Returns the outcome, TIME, and the version and text if the caller does not have them.
 */
const SCRIPT = `
local key, receipt = KEYS[1], KEYS[2]
local expected, version, text, keep, earliest, latest, channel, aside, claim = unpack(ARGV)
local time = redis.call('TIME')
local now = time[1] * 1000 + time[2] / 1000
local held, claimant, claimed = unpack(redis.call('HMGET', key, 'version', 'claimant', 'claimed'))
local function differs(outcome)
  return {outcome or 'differs', time[1], time[2], held or '', redis.call('HGET', key, 'text') or ''}
end
local same = (held or '') == expected
if not version then return same and {'ok', time[1], time[2]} or differs() end
if receipt and redis.call('GET', receipt) == version then return {'ok', time[1], time[2]} end
if now < tonumber(earliest) or now > tonumber(latest) then return differs() end
local left = (tonumber(claimed) or 0) - now
if left > 0 and left <= ${MAX_CLAIM_MS} and claimant ~= version then return differs() end
if not same then
  if not held or claim == '0' then return differs() end
  redis.call('HSET', key, 'claimant', version, 'claimed', math.floor(now + claim))
  return differs('claimed')
end
if aside ~= '' then redis.call('HSET', key, aside, redis.call('HGET', key, 'text') or '') end
redis.call('HSET', key, 'version', version, 'text', text, 'claimed', 0)
redis.call('PEXPIRE', key, keep)
if receipt then redis.call('SET', receipt, version, 'PX', ${RECEIPT_MS}) end
if channel ~= '' then redis.pcall('PUBLISH', channel, version) end
return {'ok', time[1], time[2]}
`;

/** The version of a record that does not exist. */
export const MISSING = '';
/** A version that no record has. */
export const UNKNOWN = '?';
/** The field in which an unreadable text is kept. */
export const ASIDE_FIELD = 'unreadable';

export interface Proposal {
  version: string;
  text: string;
  keepMs: number;
  /** Outside these times the write is refused: the writer's clock was wrong, or it has given up. */
  earliestMs: number;
  latestMs: number;
  /** Where to publish a hint. */
  channel: string | undefined;
  /** Keeps the text that is replaced. */
  setAside: boolean;
  /** If this write loses, others are refused for up to this long, so that its next try wins. */
  claimMs: number;
  /** A key that remembers the write, so that a second copy of the command is not taken for a lost race. */
  receipt: string | undefined;
}

export interface Reply {
  timeMs: number;
  /** What the server holds, unless it was what the caller expected and any write landed. */
  held: { version: string; text: string; claimed: boolean } | undefined;
}

let sha: string | undefined;

function argumentsOf(write: Proposal): string[] {
  const keepMs = Math.min(Math.max(1, Math.ceil(write.keepMs)), Number.MAX_SAFE_INTEGER);
  const times = [keepMs, Math.floor(write.earliestMs), Math.ceil(write.latestMs)].map(String);
  const aside = write.setAside ? ASIDE_FIELD : '';
  return [write.version, write.text, ...times, write.channel ?? '', aside, String(Math.ceil(write.claimMs))];
}

/** Compares the record's version with `expected`, and makes `write` if they are the same. */
export async function exchange(
  commands: Commands,
  key: string,
  expected: string,
  write?: Proposal,
): Promise<Reply> {
  sha ??= digest('sha1', SCRIPT);
  const keys = write?.receipt ? [key, write.receipt] : [key];
  const args = write ? [expected, ...argumentsOf(write)] : [expected];
  const reply = await commands.evalSha(sha, keys, args).catch((error) => {
    if (!messageOf(error).startsWith('NOSCRIPT')) throw error;
    return commands.eval(SCRIPT, keys, args);
  });
  // A user's client may be set to return buffers.
  const [outcome, seconds, micros, version = MISSING, text = ''] = (reply as unknown[]).map(String);
  return {
    timeMs: Number(seconds) * 1000 + Number(micros) / 1000,
    held: outcome === 'ok' ? undefined : { version, text, claimed: outcome === 'claimed' },
  };
}
