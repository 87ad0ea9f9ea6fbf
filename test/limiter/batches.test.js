// `map` through an outage, and with a dead key.
import { describe, expect, test } from 'vitest';
import { engineOf } from '../../src/limiter/engine.js';
import { COUNTERS } from '../support/counters.js';
import { modelApi } from '../support/model-api.js';
import { remoteWorld } from '../support/remote.js';
import { seededRandom } from '../support/stalls.js';

const range = (count) => [...Array(count).keys()];

/** Maps over `count` items until the loop ends. Returns the results, its `error`, its end, and how many were pulled. */
async function runMap(server, count, { work = (item) => server.get(`item${item}`), ...options } = {}) {
  const run = { results: [], pulled: 0 };
  function* items() {
    while (run.pulled < count) yield run.pulled++;
  }
  const loop = server.watch(
    (async () => {
      for await (const result of server.api.map(items(), work, options)) run.results.push(result);
    })(),
  );
  const endMs = await server.finish([loop]);
  return { ...run, endMs, error: loop.error, done: run.results.filter(({ value }) => value === 200).length };
}

const downBetween = (fromMs, toMs) => (request) => [
  request.nowMs >= fromMs && request.nowMs < toMs ? 503 : 200,
];

test('no item fails when one attempt in five does', async () => {
  const random = seededRandom(5);
  const server = modelApi(() => [random() < 0.2 ? 529 : 200, {}, Math.ceil(1000 * random())], {
    limits: '20/s',
  });
  const { done, endMs } = await runMap(server, 400);
  expect(done).toBe(400);
  expect(endMs).toBeLessThan(45_000);
});

describe('where good answers take 20 s and bad ones come at once', () => {
  const slowly = (statusOf) =>
    modelApi(
      (request) => {
        const status = statusOf(request);
        return [status, {}, status === 200 ? 20_000 : 20];
      },
      { limits: '1/50ms', margin: 0 },
    );

  test('one fault in five is no outage', async () => {
    const random = seededRandom(3);
    const { done, endMs } = await runMap(
      slowly(() => (random() < 0.2 ? 529 : 200)),
      400,
    );
    expect(done).toBe(400);
    // 500 attempts take 25 s.
    expect(endMs).toBeLessThan(25_000 + 20_000 + 5000);
  });

  test.each([
    ['here and there', (item) => item % 4 === 0],
    ['at the top', (item) => item > 0 && item < 4],
  ])('items %s that need a login are no dead key', async (_, isBad) => {
    const server = slowly(({ path }) => (isBad(Number(path.slice(4))) ? 401 : 200));
    const { results, error } = await runMap(server, 100);
    expect([results.length, error]).toEqual([100, undefined]);
  });

  test.each([
    ['a key that has died', 401],
    ['an outage', 500],
  ])('the answers to earlier calls do not hide %s', async (_, status) => {
    const server = slowly(({ nowMs }) => (nowMs < 21_000 ? 200 : status));
    const work = (item) => server.get(`item${item}`, { method: 'POST' });
    const controller = new AbortController();
    server.clock.after(42_000, () => controller.abort());
    await runMap(server, 1000, { work, signal: controller.signal });
    expect(server.log.filter((request) => request.status === status).length).toBeLessThanOrEqual(20);
  });
});

describe.each([
  [{ limits: '20/s' }, {}],
  [{ limits: '20/s' }, { charge: false }],
  [{ limits: '4 concurrent' }, {}],
  [{ limits: [] }, { concurrency: 50 }],
])('with %j and %j', (limiterOptions, options) => {
  test.each([[6000], [540_000]])(
    'an outage of %i ms fails no item, and spends no retry of the budget',
    async (outageMs) => {
      const server = modelApi(downBetween(100, 100 + outageMs), limiterOptions);
      const { done, error, endMs } = await runMap(server, 400, options);
      expect([done, error]).toEqual([400, undefined]);
      expect(endMs).toBeLessThan(outageMs + 40_000);
      expect(server.log.length - 400).toBeLessThanOrEqual(55 + outageMs / 15_000);
      expect((await server.api.status()).retryBudget.retries).toBeGreaterThanOrEqual(10);
    },
  );
});

test.each([['20/s'], [[]]])(
  'an outage of over 10 minutes under %j stops the batch, and leaves the rest untouched',
  async (limits) => {
    const server = modelApi(() => [503], { limits });
    const { error, endMs, pulled, results } = await runMap(server, 1000);
    expect(error).toMatchObject({
      name: 'BatchStopped',
      reason: 'outage',
      message: expect.stringContaining('HTTP 503'),
    });
    expect(endMs).toBeGreaterThan(600_000);
    expect(server.log.length).toBeLessThan(70);
    expect([pulled < 100, results.length]).toEqual([true, pulled]);
  },
);

test('map runs its function again only with retryIf', async () => {
  const outcomes = [];
  for (const retryIf of [undefined, () => true]) {
    const server = modelApi(() => [200], { limits: '20/s' });
    const work = async () => (server.clock.now() < 6000 ? Promise.reject(new Error('down')) : 200);
    outcomes.push((await runMap(server, 200, { work, retryIf })).done);
  }
  expect(outcomes).toEqual([80, 200]);
});

test('what is not safe to resend is not, and an outage costs only its probes', async () => {
  const server = modelApi((request) => [request.nowMs >= 1000 && request.nowMs < 61_000 ? 500 : 200], {
    limits: '1/50ms',
  });
  const { done } = await runMap(server, 400, {
    work: (item) => server.get(`item${item}`, { method: 'POST' }),
  });
  expect(server.log).toHaveLength(400);
  expect(done).toBeGreaterThanOrEqual(385);
});

test.each([
  ['at the top', (item) => item < 10, {}],
  ['here and there', (item) => item % 20 === 7, {}],
  ['here and there, one at a time', (item) => item % 100 === 7, { concurrency: 1 }],
])('items that always fail %s are no outage', async (_, isBad, options) => {
  const server = modelApi(({ path }) => [isBad(Number(path.slice(4))) ? 500 : 200], { limits: '10/s' });
  const { done, error, results, endMs } = await runMap(server, 200, options);
  expect([done, results.length, error]).toEqual([200 - range(200).filter(isBad).length, 200, undefined]);
  expect(endMs).toBeLessThan(300_000);
});

test('a given number of retries is a hard cap in an outage too', async () => {
  const server = modelApi(downBetween(0, 60_000), { limits: '20/s', retry: 1 });
  await runMap(server, 100);
  const most = Math.max(
    ...range(100).map((item) => server.log.filter(({ path }) => path === `item${item}`).length),
  );
  expect(most).toBe(2);
});

test('an item that is always told to wait two hours runs out of retries, and pauses the others once', async () => {
  const server = modelApi(({ path }) => (path === 'item3' ? [503, { 'retry-after': '7200' }] : [200]), {
    limits: '1/s',
  });
  const loop = server.watch(
    (async () => {
      for await (const _ of server.api.map(range(5000), (item) => server.get(`item${item}`), {
        concurrency: 20,
      }));
    })(),
  );
  await server.clock.advance('70min');
  expect(server.log.length).toBeGreaterThan(500);
  await server.api.close();
  await server.finish([loop]);
});

test.each([[429], [503]])(
  'the last item, if it is always told by a %i to wait two hours, runs out of retries too',
  async (status) => {
    const server = modelApi(({ path }) => (path === 'item1' ? [status, { 'retry-after': '7200' }] : [200]));
    const results = server.watch(
      (async () => {
        for await (const _ of server.api.map(range(2), (item) => server.get(`item${item}`)));
      })(),
    );
    await server.clock.advance('24h');
    expect(results.atMs).toBeDefined();
  },
);

test.each([
  ['is sat out', (nowMs) => 3000 - nowMs / 1000, undefined],
  ['stops the batch if the server only ever repeats it', () => 600, 'outage'],
])('a long wait that a 503 states %s', async (_, waitOf, reason) => {
  const server = modelApi(({ nowMs }) =>
    waitOf(nowMs) > 0 ? [503, { 'retry-after': String(Math.ceil(waitOf(nowMs))) }] : [200],
  );
  const { error, endMs } = await runMap(server, 20);
  expect([error?.reason, endMs < 3_100_000]).toEqual([reason, true]);
});

test('calls that were all refused again and again still pause each other', async () => {
  const accepts = COUNTERS.sliding(20, 60_000);
  const server = modelApi(({ nowMs }) => (accepts(nowMs) ? [200] : [429, { 'retry-after': '1' }]));
  expect((await runMap(server, 80)).done).toBe(80);
  // The first burst, and a probe each second of two minutes.
  expect(server.refusals()).toBeLessThan(60 + 120 + 20);
});

test('an item is not failed for refusals that most calls meet', async () => {
  const accepts = COUNTERS.sliding(2, 1000);
  const server = modelApi(({ nowMs }) => (accepts(nowMs) ? [200] : [429, { 'retry-after': '1' }]), {
    adaptive: false,
  });
  expect((await runMap(server, 30)).done).toBe(30);
});

test.each([[2000], [5000]])(
  'nor because its retries fall on the turns that are refused, at one call in %i ms',
  async (windowMs) => {
    let freeAtMs = 0;
    function answer({ nowMs }) {
      if (nowMs < freeAtMs) return [429, { 'retry-after': String(Math.ceil((freeAtMs - nowMs) / 1000)) }];
      freeAtMs = nowMs + windowMs;
      return [200];
    }
    const server = modelApi(answer, { limits: '20/s', random: () => 0.1 });
    expect((await runMap(server, 40, { concurrency: 2 })).done).toBe(40);
  },
);

test('nor at one call in 20 s with no wait stated, where its own refusals must not pass for accepted calls', async () => {
  const accepts = COUNTERS.sliding(1, 20_000);
  const server = modelApi(({ nowMs }) => [accepts(nowMs) ? 200 : 429], { limits: '20/s', random: () => 0.1 });
  expect((await runMap(server, 25, { concurrency: 2 })).done).toBe(25);
});

test('in a crawl, a host that refuses every call from the start is not waited for', async () => {
  const server = modelApi(({ host }) => [host === 'shut.test' ? 429 : 200], { perKey: '5/s' });
  const work = (item) => server.get(`https://${item < 2 ? 'shut' : 'live'}.test/${item}`);
  const { done, endMs } = await runMap(server, 10, { work, charge: false });
  expect([done, endMs < 180_000]).toEqual([8, true]);
});

test('an hourly limit that states no wait is waited out', async () => {
  let accepted = 0;
  const server = modelApi(({ nowMs }) => [nowMs >= 3_000_000 || accepted++ < 5 ? 200 : 429], {
    limits: '1/s',
  });
  expect((await runMap(server, 7)).done).toBe(7);
});

test('in a crawl, a host that is dead holds up neither the others nor the end', async () => {
  const server = modelApi(({ host }) => [host === 'dead.test' ? 503 : 200], { perKey: '5/s' });
  const work = (item) => server.get(`https://${item < 20 ? 'dead' : `live${item % 5}`}.test/${item}`);
  const { done, error, endMs } = await runMap(server, 100, { work, charge: false });
  expect([done, error, endMs < 30_000]).toEqual([80, undefined, true]);
});

test('an abort or maxWait ends the wait for an outage', async () => {
  const controller = new AbortController();
  const [aborted, impatient] = range(2).map(() => modelApi(() => [503], { limits: '20/s' }));
  aborted.clock.after(30_000, () => controller.abort('enough'));
  expect(await runMap(aborted, 100, { signal: controller.signal })).toMatchObject({
    error: 'enough',
    endMs: 30_000,
  });
  const { results, endMs } = await runMap(impatient, 10, { maxWait: '5s' });
  expect([results.length, endMs < 10_000]).toEqual([10, true]);
  expect(aborted.clock.pending).toBeLessThanOrEqual(1);
});

describe('an answer that waiting cannot cure', () => {
  /** A call as HTTP makes it, whose answer `isFatal` or is a success. */
  function send(server, sent, isFatal, credential = 'a') {
    const answer = isFatal
      ? { kind: 'rejected', isFatal, cause: 'HTTP 401', words: 'Bad \u001b key' }
      : { kind: 'ok' };
    async function attempt(permit) {
      sent.push(credential);
      await server.sleep(200);
      const result = () => {
        permit.release();
        return isFatal ? 401 : 200;
      };
      return { answer, next: 'done', result };
    }
    return engineOf(server.api).execute({ draw: () => ({ credential }), attempt }, {});
  }

  test.each([['100/day'], [[]]])(
    "stops a batch under %j within 20 requests, with the server's words",
    async (limits) => {
      const [server, sent] = [modelApi(() => [200], { limits }), []];
      const { error, pulled } = await runMap(server, 1000, { work: () => send(server, sent, true) });
      expect(error).toMatchObject({ name: 'BatchStopped', reason: 'fatal' });
      expect(error.message).toContain('HTTP 401 "Bad \\u001b key"');
      expect([sent.length <= 20, pulled <= 100]).toEqual([true, true]);
      expect((await server.api.status()).totalCalls).toBe(sent.length);
    },
  );

  test.each([
    ['some items', (item) => [item % 3 > 0, 'a']],
    ['each of many keys', (item) => [true, `key${item}`]],
  ])('for %s does not', async (_, callOf) => {
    const [server, sent] = [modelApi(() => [200], { limits: '10/s' }), []];
    const { error, results } = await runMap(server, 100, {
      work: (item) => send(server, sent, ...callOf(item)),
    });
    expect([error, results.length, sent.length]).toEqual([undefined, 100, 100]);
  });
});

test('an outage is seen although its retries wait behind other items', async () => {
  const slowly = (request) => [...downBetween(150, 20_000)(request), {}, 400];
  const server = modelApi(slowly, { limits: '4/500ms' }, { world: remoteWorld() });
  expect((await runMap(server, 60)).done).toBe(60);
  expect(server.log.filter(({ nowMs }) => nowMs > 2500 && nowMs < 6000).length).toBeLessThan(15);
});

describe('slow calls that good ones have overtaken', () => {
  const isSlow = (path) => Number(path.slice(4)) < 3;

  test('count towards an outage that they end in', async () => {
    const server = modelApi(({ path, nowMs }) => {
      const tookMs = nowMs === 0 && isSlow(path) ? 1500 : 20;
      return [nowMs + tookMs >= 1000 && nowMs < 300_000 ? 503 : 200, {}, tookMs];
    });
    expect((await runMap(server, 200, { concurrency: 5 })).done).toBe(200);
  });

  test('are no outage when they are all that is left', async () => {
    const server = modelApi(({ path }) => (isSlow(path) ? [504, {}, 5000] : [200, {}, 20]));
    const { done, error } = await runMap(server, 100, { concurrency: 5 });
    expect([done, error]).toEqual([97, undefined]);
  });
});
