import { getEventListeners } from 'node:events';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { withCall, wrapFetch } from '../../src/index.js';
import { engineOf } from '../../src/limiter/engine.js';
import { ManualClock } from '../../src/testing/index.js';
import { manualWorld, repeated } from '../support/manual.js';
import { WORLDS } from '../support/remote.js';
import { textStore } from '../support/text-store.js';

const URL = 'https://api.test/';
const noop = () => {};
const range = (count) => [...Array(count).keys()];

/** A limiter with a `wrapFetch`, whose server takes 100 ms for each `answer`. */
function setUp(options, { world = manualWorld(), answer = () => new Response(null), ...fetchOptions } = {}) {
  const { clock, sleep } = world;
  const api = world.limiter(options);
  const server = { times: [], urls: [], running: 0, most: 0 };
  async function fetch(url) {
    const index = server.times.push(clock.now()) - 1;
    server.urls.push(url.slice(URL.length));
    server.most = Math.max(server.most, ++server.running);
    await sleep(100);
    server.running--;
    return answer(index);
  }
  const limited = wrapFetch(api, { fetch, ...fetchOptions });
  /** An array that gains each result of a `map`, and the `error` that it ends with. */
  function collect(results) {
    const all = [];
    (async () => {
      for await (const result of results) all.push(result);
    })().catch((error) => Object.assign(all, { error }));
    return all;
  }
  return { ...world, api, server, collect, get: (path = '', init = {}) => limited(URL + path, init) };
}

describe.each(WORLDS)('%s', (_, newWorld) => {
  test.each([
    [{ limits: '4 concurrent' }, 4],
    [{ limits: '1 concurrent' }, 1],
    [{ rules: [{ per: 'tenant', limits: '2 concurrent' }], limits: '3 concurrent' }, 2],
  ])('map around requests under %j sends them all, %i at a time', async (options, slots) => {
    const { api, get, clock, server, collect, sleep } = setUp(options, { world: newWorld() });
    let running = 0;
    let most = 0;
    const results = collect(
      api.map(range(12), async () => {
        most = Math.max(most, ++running);
        await sleep(5);
        await get();
        await sleep(5);
        await get();
        running--;
      }),
    );
    await clock.advance('5s');
    expect(results.filter(({ ok }) => ok)).toHaveLength(12);
    expect([server.times.length, server.most, most]).toEqual([24, slots, slots]);
  });

  test.each([[0], [5000]])('map around a request after %i ms is charged once', async (delayMs) => {
    const { api, get, clock, server, collect, sleep } = setUp({ limits: '100/day' }, { world: newWorld() });
    collect(api.map(range(150), () => sleep(delayMs).then(() => get())));
    await clock.advance('1min');
    expect(server.times).toHaveLength(100);
  });

  test('processes that nest under one slot all finish', async () => {
    const world = newWorld();
    const all = range(3).map(() => setUp({ limits: ['1 concurrent', '5/s'] }, { world }));
    for (const { api, get } of all) for (let i = 0; i < 5; i++) api.run(() => Promise.all([get(), get()]));
    await world.clock.advance('10s');
    const times = all.flatMap(({ server }) => server.times).sort((a, b) => a - b);
    expect(times).toHaveLength(30);
    expect(Math.min(...times.slice(1).map((atMs, i) => atMs - times[i]))).toBeGreaterThanOrEqual(100);
  });
});

test('runs inside runs under a concurrent limit need no wrapFetch, and may be on another limiter of the name', async () => {
  const { clock, limiter, watch, sleep } = manualWorld();
  const [api, twin] = [limiter({ limits: '1 concurrent' }), limiter({ limits: '1 concurrent' })];
  const calls = range(3).map(() => watch(api.run(() => api.run(() => twin.run(() => sleep(100))))));
  await clock.advance('1s');
  expect(calls.map(({ atMs }) => atMs)).toEqual([100, 200, 300]);
  expect((await api.status()).limits[0].used).toBe(0);
});

test('an item whose request its batch holds back is not charged meanwhile', async () => {
  const answer = () => new Response(null, { status: 500 });
  const { api, get, clock, server, collect, sleep } = setUp({ limits: '99/h' }, { answer });
  collect(api.map(range(9), (i) => sleep(i < 3 ? 0 : 200).then(() => get())));
  await clock.advance(300);
  expect([server.times.length, (await api.status()).limits[0].used]).toEqual([3, 3]);
});

test('a call of another quota is no inner call', async () => {
  const { api, limiter } = setUp({ limits: '9/min' });
  const other = limiter({ name: 'other', limits: '9/min' });
  await api.run(() => other.run(noop), { tags: { model: 'a' } });
  expect([(await api.status()).limits[0].used, (await other.status()).limits[0].used]).toEqual([1, 1]);
});

test("an inner call goes in the outer call's place", async () => {
  const { api, get, clock, server } = setUp({ limits: '1/s', fairBy: 'tenant' });
  for (const name of 'abc') api.run(() => get(name), { tags: { tenant: name } });
  get('d');
  await clock.advance('5s');
  expect([server.urls.toSorted(), server.times]).toEqual([[...'abcd'], [0, 1000, 2000, 3000]]);
  expect(server.urls.filter((url) => url !== 'd')).toEqual([...'abc']);
});

test.each([
  ['nothing', noop, 2],
  ['sent', (permit) => permit.sent(), 3],
  ['settled', (permit) => permit.settle(1), 3],
])('a run that says %s and makes two requests is charged for them, and for its own', async (_, say, used) => {
  const { api, get, clock } = setUp({ limits: '9/min' });
  api.run(async (permit) => {
    say(permit);
    await get();
    await get();
  });
  await clock.advance('1s');
  expect((await api.status()).limits[0].used).toBe(used);
});

test("an inner call takes over the outer call's tags, its other units and its real cost", async () => {
  const { api, get, clock, events } = setUp({ rules: [{ per: 'tenant', limits: ['9/min', '5000 TPM'] }] });
  const used = async () =>
    (await api.status({ tags: { tenant: 'a' } })).scopes[0].limits.map((limit) => limit.used);
  const during = [];
  const work = async (permit) => {
    await get('', { method: 'POST', body: '{}' });
    during.push(...(await used()));
    permit.settle({ tokens: 40 });
  };
  api.run(work, { tags: { tenant: 'a' }, cost: { tokens: 900 } });
  await clock.advance('1s');
  expect([during, await used(), events]).toMatchObject([
    [1, 900],
    [1, 40],
    [{ type: 'done' }, { type: 'done' }],
  ]);
});

describe.each([[true], [false]])('map with charge: %s, and an await before the request', (charge) => {
  function batch(options = {}, serverOptions = {}) {
    const world = setUp({ limits: '10/s' }, serverOptions);
    const started = [];
    const work = async (item) => {
      started.push(item);
      await world.sleep(5);
      return (await world.get()).status;
    };
    return { ...world, started, results: world.api.map(range(1000), work, { charge, ...options }) };
  }

  test('starts items as the quota allows, and keeps it busy', async () => {
    const { clock, collect, results, started, server } = batch();
    collect(results);
    await clock.advance('2.5s');
    expect(server.times).toHaveLength(30);
    expect(started.length).toBeLessThanOrEqual(40);
  });

  test('sends nothing after an abort or a break', async () => {
    const controller = new AbortController();
    const [aborted, left] = [batch({ signal: controller.signal }), batch()];
    aborted.collect(aborted.results);
    left.results.next();
    for (const { clock } of [aborted, left]) await clock.advance(500);
    controller.abort();
    left.results.return();
    for (const { clock } of [aborted, left]) await clock.advance('1min');
    expect([aborted.server.times.length, left.server.times.length]).toEqual([10, 10]);
  });

  test('sits out a pause of 90 s', async () => {
    const answer = (index) =>
      new Response(null, index === 4 ? { status: 429, headers: { 'retry-after': '90' } } : {});
    const { clock, collect, results } = batch({}, { answer });
    const all = collect(results);
    await clock.advance('4min');
    expect(all.map(({ value }) => value)).toEqual(repeated([200, 1000]));
  });
});

test('an uncharged map whose function makes no call here keeps going', async () => {
  const { api, clock, collect, sleep } = setUp({ limits: '10/s' });
  const results = collect(api.map(range(50), () => sleep(20_000), { charge: false }));
  await clock.advance('25s');
  expect(results).toHaveLength(50);
});

test.each([
  ['GET', 503, 4],
  ['GET', 429, 6],
  // The inner loop does not resend a POST, so the outer one decides.
  ['POST', 500, 4],
])('retryIf around a %s that meets %i sends %i requests', async (method, status, sent) => {
  const { api, get, clock, server, watch } = setUp(
    { limits: [] },
    { answer: () => new Response(null, { status }) },
  );
  const work = async () => Promise.reject(new Error(String((await get('', { method })).status)));
  const call = watch(api.run(work, { retryIf: () => true }));
  await clock.advance('10min');
  expect([server.times.length, call.error.message]).toEqual([sent, String(status)]);
});

describe('withCall', () => {
  const PER_TENANT = { rules: [{ per: 'tenant', limits: '1/min' }] };

  test('gives tags to every call inside, and an inner value outranks an outer one', async () => {
    const { api, get, clock, server, submit } = setUp(PER_TENANT);
    const own = withCall({ tags: { tenant: 'a' } }, () => {
      get('first');
      withCall({ tags: { tenant: 'b' } }, () => get('other'));
      withCall({ priority: 1 }, () => api.acquire());
      return submit(api, 1, { tags: { tenant: 'c' } });
    });
    await clock.advance('2min');
    expect([own, server.urls, server.times]).toEqual([[0], ['other', 'first'], [0, 60_000]]);
  });

  test('gives priority and maxWait', async () => {
    const { get, clock, server, watch } = setUp({ limits: '1/s' });
    for (const path of 'ab') get(path);
    await clock.advance(10);
    withCall({ priority: 1 }, () => get('urgent'));
    const impatient = watch(withCall({ maxWait: 0 }, () => get('never')));
    await clock.advance('5s');
    expect([server.urls, impatient.error.name]).toEqual([['a', 'urgent', 'b'], 'RateLimited']);
  });

  test("ends a wait on its signal or the call's own, and leaves no listener", async () => {
    const { api, clock, watch } = setUp({ limits: '1/min' });
    const [outer, own] = [new AbortController(), new AbortController()];
    await withCall({ signal: outer.signal }, () => api.run(noop, { signal: own.signal }));
    expect([outer, own].flatMap(({ signal }) => getEventListeners(signal, 'abort'))).toEqual([]);
    const calls = [own, new AbortController()].map(({ signal }) =>
      watch(withCall({ signal: outer.signal }, () => api.run(noop, { signal }))),
    );
    for (const [reason, controller] of Object.entries({ own, outer })) {
      controller.abort(reason);
      await clock.advance('1s');
    }
    expect(calls.map(({ error }) => error)).toEqual(['own', 'outer']);
  });

  test('gives nothing to a poller once its function has settled', async () => {
    const { get, clock, server, sleep } = setUp(PER_TENANT);
    const controller = new AbortController();
    withCall({ tags: { tenant: 'a' }, signal: controller.signal }, async () => {
      sleep(1000).then(() => get('later'));
      await get();
    });
    await clock.advance(500);
    controller.abort();
    await clock.advance('2min');
    expect(server.times).toEqual([0, 1000]);
  });

  test('returns and throws what its function does, and checks its options', async () => {
    expect([withCall({}, () => 1), await withCall({}, async () => 2)]).toEqual([1, 2]);
    await expect(withCall({}, () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
    expect(() => withCall({ tenant: 'a' }, noop)).toThrow('withCall has no option "tenant"');
    expect(() => withCall({})).toThrow('must be a function');
  });
});

test("a call that a listener makes does not take a running call's place", async () => {
  const { clock, limiter, sleep } = manualWorld();
  const api = limiter({ limits: ['9/min', '9 concurrent'] });
  const noisy = limiter({
    name: 'noisy',
    limits: '1/s',
    onEvent: ({ type }) => type === 'wait' && api.run(noop),
  });
  api.run(() => Promise.all([noisy.run(noop), noisy.run(noop), sleep(100)]));
  await clock.advance('2s');
  expect((await api.status()).limits[0].used).toBe(2);
});

test.each([
  ['requests side by side', ({ get }) => Promise.all([get(), get(), get()]), 902],
  ['a map', ({ api, collect, sleep }) => collect(api.map(range(3), noop)) && sleep(500), 903],
  ['a run around a request', ({ api, get }) => api.run(() => get()), 901],
])("an outer call's cost is charged once when its function makes %s", async (_, work, used) => {
  const world = setUp({ limits: '10000 credits/day' });
  world.api.run(() => work(world), { cost: { credits: 900 } });
  await world.clock.advance('1s');
  expect((await world.api.status()).limits[0].used).toBe(used);
});

describe('a call that comes later is not starved', () => {
  test.each([
    [
      'a function that keeps making requests',
      ({ api, get }) =>
        api.run(async () => {
          for (;;) await get();
        }),
    ],
    [
      'a run that keeps starting the next',
      function poll(world) {
        world.api.run((permit) => {
          permit.sent();
          poll(world);
        });
      },
    ],
  ])('by %s', async (_, start) => {
    const world = setUp({ limits: ['1/s', '4 concurrent'] });
    start(world);
    await world.clock.advance(500);
    const times = world.submit(world.api, 1);
    await world.clock.advance('1min');
    expect(times[0]).toBeLessThan(15_000);
  });

  test('because its outer call is on a limiter that has made more calls', async () => {
    const { api, get, clock, server, limiter, submit } = setUp({ limits: '1/s' });
    const busy = limiter({ limits: [] });
    for (let i = 0; i < 100; i++) (await busy.acquire()).cancel();
    busy.run(() => get().then(() => get()));
    await clock.advance(500);
    submit(api, 50);
    await clock.advance('5s');
    expect(server.times).toEqual([0, 1000]);
  });
});

test('runs nest to any depth', async () => {
  const { api } = setUp({ limits: '1 concurrent' });
  const page = (left) => api.run(() => (left === 0 ? 'last' : page(left - 1)));
  expect(await page(10_000)).toBe('last');
});

test('a run that starts the next keeps none of the earlier ones in memory', async () => {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  // The default listener keeps every event, and with it the tags.
  const { api, clock, sleep } = setUp({ limits: '4 concurrent', onEvent: noop });
  let polls = 0;
  const work = async () => {
    await sleep(10);
    poll();
    await sleep(5);
  };
  const poll = () => api.run(work, { tags: { cursor: Buffer.alloc(8000, ++polls).toString('hex') } });
  async function heapAfter(duration) {
    await clock.advance(duration);
    collectGarbage();
    return process.memoryUsage().heapUsed;
  }
  poll();
  const before = await heapAfter('1s');
  // The calls' tags come to 8 MB.
  expect((await heapAfter('5s')) - before).toBeLessThan(2e6);
  expect(polls).toBeGreaterThan(600);
});

test('with an endless margin, a run inside a run does not wait for the outer one to end', async () => {
  const { api, clock } = setUp({ limits: '1/s', margin: Infinity });
  const times = [];
  api.run(() => api.run(() => times.push(clock.now())));
  await clock.advance('1min');
  expect(times).toEqual([2000]);
});

test('a run inside a run is charged besides it, so a crawler that fetches for itself keeps its rate', async () => {
  const { api, clock, sleep } = setUp({ limits: ['1/s', '4 concurrent'] });
  const times = [];
  const crawl = (depth) =>
    api.run(async () => {
      times.push(clock.now());
      await sleep(10);
      if (depth < 3) await crawl(depth + 1);
    });
  crawl(0);
  await clock.advance('5s');
  expect(times).toEqual([0, 1000, 2000, 3000]);
});

test.each([
  [
    'an uncharged map',
    async ({ api, get }) => {
      for await (const _ of api.map([1, 2], () => get(), { charge: false }));
    },
  ],
  [
    'a run that has lent its own',
    ({ api, get, sleep }) =>
      Promise.all([
        api.run(async () => {
          await api.tryAcquire({ tags: { job: 'x' } });
          await sleep(500);
          await get();
        }),
        get(),
      ]),
  ],
  [
    'a run that has returned before its request',
    async ({ api, get }) => {
      const { response } = await api.run(() => ({ response: api.run(() => get()) }));
      await Promise.all([response, get()]);
    },
  ],
])('a run does not take back the slot that is needed inside %s', async (_, work) => {
  const world = setUp({ limits: '1 concurrent', rules: [{ when: { job: 'x' }, limits: '1/day' }] });
  await world.api.run(noop, { tags: { job: 'x' } });
  const outcome = world.watch(world.api.run(() => work(world)));
  await world.clock.advance('5s');
  expect([Object.keys(outcome), world.server.times.length, world.server.most]).toEqual([
    ['value', 'atMs'],
    2,
    1,
  ]);
});

test.each([
  [0, { error: { reason: 'deadlock' } }],
  [1, { value: 'ran' }],
])("a command's child of priority %i, with only the headroom left", async (priority, outcome) => {
  const clock = new ManualClock();
  const { limiter, watch, sleep } = manualWorld({ clock, store: textStore(clock) });
  const options = { limits: '2 concurrent', headroom: '50%' };
  const parent = limiter(options);
  parent.run(() => sleep(1000));
  await clock.advance(0);
  onTestFinished(() => vi.unstubAllEnvs());
  for (const [name, value] of Object.entries(engineOf(parent).childEnv())) vi.stubEnv(name, value);
  const call = watch(limiter(options).run(() => 'ran', { priority }));
  await clock.advance(100);
  expect(call).toMatchObject(outcome);
});
