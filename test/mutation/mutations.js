// Each breaks one rule: [the rule, its file under src/, the text, what replaces it, the tests that must notice].
// Text is matched with runs of white space folded, so that formatting does not matter.

const RATES = 'limiter/rates';
const PERMITS = 'limiter/permits';
const SHARING = 'limiter/sharing';
const RETRIES = 'limiter/retries';
const RECORD = 'limiter/record';
const BUDGETS = 'limiter/server-budgets';
const BLOCKS = 'core/blocks';

// biome-ignore format: one rule a line reads as the table that it is
const TABLE = [
  ['the check after waking', 'limiter/serve.ts', 'if (hold && !(lead > 0', "if (hold && waiter.state === 'new' && !(lead > 0", RATES],
  ['an unsent permit counts as being spent', 'core/ledger.ts', 'total += member.holding.unsent[unit] ?? 0', 'total += 0', RATES],
  ['the second phase: a call ages from its arrival', 'limiter/arrival.ts', 'stampMs + (this.marginMs ?? 0)', 'stampMs', PERMITS],
  ['a stall after the grant is counted', 'limiter/handed.ts', 'afterMicrotasks(markAll)', 'markAll()', PERMITS],
  ['a window slides', 'core/meter.ts', 'const untilMs = nowMs - spanMs(meter);', 'const untilMs = nowMs - (nowMs % spanMs(meter)) - 1;', RATES],
  ['log entries merge toward the later time', 'core/log.ts', 'log.splice(best, 2);', 'log[best + 2] = at(log, best); log.splice(best, 2);', 'core/log'],
  ['the refill remainder', 'core/bucket.ts', 'level.debt = debtAt(rate, level, atMs) +', 'level.debt = Math.ceil(debtAt(rate, level, atMs) / rate.windowMs) * rate.windowMs +', BLOCKS],
  ['a bucket refunds nothing that it regained', 'core/meter.ts', 'debtAt(meter, replay, nowMs)', '0', PERMITS],
  ['the inclusive jitter bound', 'core/backoff.ts', 'highMs - this.#baseMs + 1', 'highMs - this.#baseMs', BLOCKS],
  ['the stale stamp', 'core/upkeep.ts', 'const STALE_MS = 60_000', 'const STALE_MS = Infinity', RECORD],
  ['the shared pause', 'core/pause.ts', "addPause(record, { source: 'server',", "void ({ source: 'server',", RETRIES],
  ['a pause is never shortened', 'core/pause.ts', 'source === pause.source && untilMs >= pause.untilMs', 'false', SHARING],
  ['a pause is at most an hour', 'core/pause.ts', 'Math.min(waitMs, MAX_SERVER_WAIT_MS)', 'waitMs', RETRIES],
  ['calls in flight together are one incident', 'core/pause.ts', 'const isNews = incident >= record.incident', 'const isNews = true', RETRIES],
  ['the probe after a pause', 'core/pause.ts', 'if (!record.throttle) return hold;', 'if (record.throttle || !record.throttle) return hold;', RETRIES],
  ["the budget's debit", 'core/budget.ts', 'budget.balance = balance - RETRY_PRICE', 'budget.balance = balance', RETRIES],
  ['retries after a 429 are free', 'limiter/retry.ts', "if (answer.kind !== 'throttled') await", 'await', RETRIES],
  ['the line', 'limiter/serve.ts', 'const contested = record.members', 'const contested = false && record.members', SHARING],
  ['a turn ends with a grant', 'core/line.ts', 'place.round++; place.ticket = ++record.tickets;', '', SHARING],
  ['a late process is passed', 'core/line.ts', 'return dueMs !== undefined && nowMs >= dueMs + graceMs', 'return false', SHARING],
  ['a slot is a lease', 'core/members.ts', 'member.id === ownId || nowMs < endMs', 'member.id === ownId || !idle || nowMs < endMs', RECORD],
  ['a holder renews its lease', 'limiter/timing.ts', 'allParked ? Infinity : localMs + RENEW_MS', 'Infinity', RECORD],
  ['a frozen holder asks again', 'limiter/run.ts', 'if (claim.isUsable)', 'if (true)', RECORD],
  ['a note is applied once', 'limiter/notes.ts', '++number <= member.notes', '++number < 0', RECORD],
  ['a lost record is put back', 'limiter/recovery.ts', 'if (copy) restore(', 'if (false) restore(', RECORD],
  ['two copies of a lost record are not added up', 'core/restore.ts', 'record.bornAtMs - 1;', '-Infinity;', RECORD],
  ['a format that is too new is refused', 'core/codec.ts', 'value.format > FORMAT', 'false', RECORD],
  ['a key is looked at again after the shared grant', 'limiter/passage.ts', '!permit.earlier ||', 'true ||', 'limiter/keys'],
  ['a record is kept while it owes', 'core/upkeep.ts', 'record.owedUntilMs = Math.ceil(untilMs)', 'record.owedUntilMs = leastMs', 'limiter/keys'],
  ["calls in flight count against the server's budget", 'core/allowance.ts', 'if (wanted + inFlight <= left)', 'if (wanted <= left)', BUDGETS],
  ['an older answer frees nothing', 'core/allowance.ts', 'grantedAtMs > known.heardAtMs', 'true', BUDGETS],
  ['the adaptive pace', 'core/admission.ts', 'if (record.pace) hold =', 'if (false) hold =', RETRIES],
  ['a timer is never longer than setTimeout allows', 'limiter/alarms.ts', '2 ** 31 - 1', 'Infinity', 'limiter/waiting'],
  ['a POST is not resent after a 5xx', 'http/verdict.ts', "new Set(['GET',", "new Set(['POST', 'GET',", 'http/retries'],
  ['credentials stop at another origin', 'http/fetch/redirect.ts', 'url.origin !== hop.url.origin', 'false', 'http/fetch.real'],
  ["a log line's checksum", 'stores/file/line.ts', 'Number(checksum) !== crc32(line.slice(checksum.length + 1))', 'false', 'stores/file-log'],
  ['only the first of two racing writes wins', 'stores/file/log.ts', 'return winners.some((winner) => winner.entry.id === entry.id)', 'return true', 'stores/file-races'],
];

export const MUTATIONS = TABLE.map(([rule, file, text, replacement, tests]) => ({
  rule,
  file: `src/${file}`,
  tests: `test/${tests}.test.js`,
  pattern: new RegExp(text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&').replaceAll(' ', '\\s+'), 'g'),
  replacement,
}));
