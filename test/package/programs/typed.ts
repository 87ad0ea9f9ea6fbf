// Compiled as a user would, with the package's own declarations checked too.
import { createLimiter, findPacelineError, type Limiter, RateLimited, wrapFetch } from 'paceline';
import { llm } from 'paceline/llm';
import { redisStore } from 'paceline/redis';
import { ManualClock } from 'paceline/testing';

export const store = redisStore({ url: 'redis://localhost' });

export async function call(): Promise<number> {
  await using limiter: Limiter = createLimiter({ limits: ['1/s'], clock: new ManualClock() });
  using permit = await limiter.acquire();
  permit.settle({ tokens: 1 });
  const limited: typeof fetch = wrapFetch(limiter, llm());
  // @ts-expect-error The types are real, and not `any`.
  createLimiter({ limits: 1 });
  return limiter.run(async () => (await limited('http://localhost')).status);
}

export const isRefusal = (error: unknown): boolean => findPacelineError(error) instanceof RateLimited;
