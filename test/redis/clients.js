// Each way of giving redisStore a server. What is opened is closed when the current test ends.
import { Cluster, Redis } from 'ioredis';
import { createClient, createCluster } from 'redis';
import { expect, onTestFinished } from 'vitest';
import { createLimiter } from '../../src/index.js';
import { redisStore } from '../../src/redis.js';
import { jsonCodec } from '../stores/contract.js';
import { startRedis } from '../support/redis.js';
import { startRelay } from '../support/relay.js';

const ignore = () => {};

export function ioredis(client) {
  onTestFinished(() => client.disconnect());
  return client.on('error', ignore);
}

export function nodeRedis(client) {
  onTestFinished(() => client.isOpen && client.destroy());
  return client.on('error', ignore).connect();
}

/** From a server's URL to the options of `redisStore`. */
export const WAYS = {
  'a URL': async (url) => ({ url }),
  ioredis: async (url, options) => ({ client: ioredis(new Redis(url, options)) }),
  'node-redis': async (url, options) => ({ client: await nodeRedis(createClient({ url, ...options })) }),
};

/** The same, from the URL of one node of a cluster. */
export const CLUSTER_WAYS = {
  'a URL': WAYS['a URL'],
  ioredis: async (url) => ({ client: ioredis(new Cluster([url])) }),
  'node-redis': async (url) => ({ client: await nodeRedis(createCluster({ rootNodes: [{ url }] })) }),
};

export function storeOn(options) {
  const store = redisStore(options);
  onTestFinished(() => store.close());
  return store;
}

export async function serverForTest(server, options) {
  const redis = await startRedis(server, options);
  onTestFinished(() => redis.stop());
  return redis;
}

export async function relayForTest(port, options) {
  const relay = await startRelay(port, options);
  onTestFinished(() => relay.close());
  return { ...relay, url: `redis://127.0.0.1:${relay.port}` };
}

export const cellOn = (options, name = 'api') => storeOn(options).open({ name }, jsonCodec);

/** The `StoreUnavailable` that `attempt` must end in. */
export async function failureOf(attempt) {
  const error = await attempt.then(
    () => undefined,
    (thrown) => thrown,
  );
  expect(error?.name).toBe('StoreUnavailable');
  return error;
}

/** A limiter named "api" with a store of its own, on anything that has a `url` or a `client`. */
export function limiterOn({ url, client }, limits, options) {
  const store = storeOn({ url, client });
  const limiter = createLimiter({ name: 'api', limits, store, onEvent: ignore, ...options });
  onTestFinished(() => limiter.close());
  return limiter;
}
