import { StoreUnavailable } from '../../core/errors.js';

/** How long one step (connecting, or a command) may go unanswered. */
export const PATIENCE_MS = 1500;
const TICK_MS = 250;

/**
 * Rejects when `work` takes too long. It counts ticks, not time: a blocked event loop is one tick, and so
 * is not taken for a silent server. Sockets that we open never keep the process alive; this timer does.
 */
export function patiently<T>(work: Promise<T>, keepAlive = true): Promise<T> {
  return new Promise((resolve, reject) => {
    let leftMs = PATIENCE_MS;
    const timer = setInterval(() => {
      leftMs -= TICK_MS;
      if (leftMs > 0) return;
      clearInterval(timer);
      reject(new Error(`no answer within ${PATIENCE_MS} ms`));
    }, TICK_MS);
    if (!keepAlive) timer.unref();
    work.then(resolve, reject).then(() => clearInterval(timer));
  });
}

/** Redis repeats the arguments of a command that it does not know, and AUTH's are secret. */
export function messageOf(error: unknown): string {
  const { message, code } = Object(error);
  return String(message || code || error).replace(/,? with args beginning with.*/s, '');
}

/** Failures that waiting does not mend, and their cures. Any other may pass. */
const CURES: readonly (readonly [RegExp, string])[] = [
  [/^NOAUTH|^WRONGPASS|^DENIED|invalid password/, 'Check the user and the password.'],
  [
    /^NOPERM|ACL failure|user executing the script|unknown (\w+ )?command/i,
    'paceline needs EVAL, EVALSHA, TIME and a few more commands on its keys: see its docs/redis.md.',
  ],
  [/WRONGTYPE/, 'Something else uses that key: delete it, or give redisStore another prefix.'],
  [/DB index|SELECT is not allowed/, "Check the URL's database number."],
  [/^MOVED/, 'The server is part of a cluster: pass a cluster client, or a URL.'],
  [/certificate/i, 'Check the host name; to trust a private authority, set NODE_EXTRA_CA_CERTS.'],
  [/^The client is closed/, 'Connect the client that redisStore was given, and keep it open.'],
];

/** Clients hang commands and passwords on their errors, so the cause is a copy of message and code alone. */
export function unavailable(location: string, error: unknown): StoreUnavailable {
  if (error instanceof StoreUnavailable) return error;
  const message = messageOf(error).replace(/\p{Cc}/gu, ' ');
  const { code } = Object(error);
  const cause = Object.assign(new Error(message), typeof code === 'string' && { code });
  const cure = CURES.find(([symptom]) => symptom.test(message))?.[1];
  // LLM SDKs classify errors by this word, which ioredis uses.
  const problem = message.replace(/timed? ?out/gi, 'unanswered').replace(/\.$/, '');
  return new StoreUnavailable(`Cannot use the store at ${location}: ${problem}.${cure ? ` ${cure}` : ''}`, {
    cause,
    transient: !cure,
  });
}
