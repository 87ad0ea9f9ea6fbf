import { inspect } from 'node:util';
import { expect, test } from 'vitest';
import { redisStore } from '../../src/redis.js';
import { parseUrl } from '../../src/stores/redis/url.js';

// Nothing here connects: a store does that when it is first used.

test.each([
  [
    'redis://cache',
    { host: 'cache', port: 6379, db: 0, tls: false, auth: [], location: 'redis://cache:6379' },
  ],
  ['REDISS://cache:1/2/', { port: 1, db: 2, tls: true, location: 'rediss://cache:1/2' }],
  ['valkeys://[::1]:7/?family=6', { host: '::1', tls: true, family: 6, location: 'valkeys://[::1]:7' }],
  ['valkey://me:p%40ss@cache', { tls: false, auth: ['me', 'p@ss'], location: 'valkey://cache:6379' }],
  ['redis://:a:b/c#d?e@f%@cache', { host: 'cache', auth: ['a:b/c#d?e@f%'] }],
  ['redis://me:12/34@cache', { host: 'cache', port: 6379, auth: ['me', '12/34'] }],
  ['redis://password@cache', { auth: ['password'] }],
  ['redis://:@cache', { auth: [] }],
])('the URL %s is understood', (url, target) => {
  expect(parseUrl(url)).toMatchObject(target);
});

test.each([
  [{ url: 'http://:hunter2@cache' }, /does not start with redis:/],
  [{ url: '' }, /does not start with redis:/],
  [{ url: 'redis://:hunter2' }, /host or port/],
  [{ url: 'redis://:hunter2@cache:99999' }, /host or port/],
  [{ url: 'redis://:hunter2@' }, /names no host/],
  [{ url: 'redis://cache/hunter2' }, /database/],
  [{ url: 'redis://cache#hunter2' }, /"#"/],
  [{ url: 'redis://cache?family=hunter2' }, /family/],
  [{ url: 'redis://cache?password=hunter2' }, /query other than/],
  [{ url: 'redis://cache?password=hunter2@elsewhere' }, /percent-encode/],
  [{ url: 6379 }, /not text/],
  [{ url: undefined }, /neither/],
  [{ url: 'redis://:hunter2@cache', client: {} }, /both/],
  [{ client: 'redis://:hunter2@cache' }, /not one of ioredis or node-redis/],
  [{ client: Promise.resolve() }, /await it/],
  [{ url: 'redis://cache', password: 'hunter2' }, /no option "password"/],
  [{ url: 'redis://cache', prefix: 7 }, /prefix must be text/],
  [{ url: 'redis://cache', prefix: '{}' }, /prefix must be text without/],
  ['redis://:hunter2@cache', /in braces/],
  [undefined, /takes an object/],
])('%j is refused, and no password is shown', (options, message) => {
  let error;
  try {
    redisStore(options);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toMatchObject({ name: 'InvalidInput', message: expect.stringMatching(message) });
  expect(inspect(error, { showHidden: true })).not.toContain('hunter2');
});
