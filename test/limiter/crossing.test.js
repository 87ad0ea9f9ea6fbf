import { getEventListeners } from 'node:events';
import { describe, expect, test, vi } from 'vitest';
import { manualWorld, repeated } from '../support/manual.js';
import { remoteWorld, snapped, WORLDS } from '../support/remote.js';

const noop = () => {};
const of = (tenant, model, more) => ({ tags: { tenant, model }, ...more });

describe.each(WORLDS)('%s', (_, newWorld, slackMs) => {
  const expectTimes = (times, wanted) => expect(snapped(times, wanted, slackMs)).toEqual(wanted);

  // Which scope a call asks first comes from the rules' identities, so each test runs with both shapes.
  describe.each([
    [
      'per tenant',
      (tenant, model) => [
        { per: 'tenant', limits: tenant },
        { when: { model: 'x' }, limits: model },
      ],
    ],
    [
      'per model',
      (tenant, model) => [
        { when: { tenant: 'a' }, limits: tenant },
        { per: 'model', limits: model },
      ],
    ],
  ])('with a rule %s', (_, rulesOf) => {
    test('a tenant whose day is spent, with 1,000 calls queued, delays no other tenant', async () => {
      const { clock, limiter, submit } = newWorld();
      const api = limiter({ rules: rulesOf('5/day', '1/s') });
      const spent = submit(api, 1005, of('a', 'x'));
      await clock.advance('10s');
      const others = [api, limiter({ rules: rulesOf('5/day', '1/s') })].map((each) =>
        submit(each, 2, of('b', 'x')),
      );
      await clock.advance('10s');
      expect(spent).toHaveLength(5);
      expectTimes(
        others.flat().sort((a, b) => a - b),
        [10_000, 11_000, 12_000, 13_000],
      );
    });

    test("a tenant's calls for a full model do not hold up its calls for another", async () => {
      const { clock, limiter, submit } = newWorld();
      const api = limiter({ rules: rulesOf('3/s', '3/h') });
      submit(api, 1000, of('a', 'x'));
      await clock.advance('5s');
      const other = submit(api, 3, of('a', 'y'));
      await clock.advance('5s');
      expectTimes(other, [5000, 5000, 5000]);
    });

    test('calls that need two full scopes use all that the stricter allows, in order', async () => {
      const { clock, limiter } = newWorld();
      const options = { rules: rulesOf('1/s', '3/4s') };
      const sent = [];
      for (const api of [limiter(options), limiter(options)])
        for (let i = 0; i < 200; i++) api.run(() => sent.push([api, i]), of('a', 'x'));
      await clock.advance('39.9s');
      expect(sent.length).toBeGreaterThanOrEqual(slackMs ? 28 : 30);
      expect(sent.length).toBeLessThanOrEqual(30);
      const first = sent.filter(([api]) => api === sent[0][0]).map(([, i]) => i);
      expect(first).toEqual([...first.keys()]);
    });

    test.each([['1/s'], ['1 concurrent']])(
      'a call is not starved by two scopes of %s that are never free together',
      async (limit) => {
        const { clock, limiter, submit, sleep } = newWorld();
        const api = limiter({ rules: rulesOf(limit, limit) });
        for (let i = 0; i < 60; i++) api.run(() => sleep(1000), of('a', 'y'));
        await clock.advance(500);
        const both = submit(api, 1, of('a', 'x', { priority: 1 }));
        await clock.advance(0);
        const rival = limiter({ rules: rulesOf(limit, limit) });
        for (let i = 0; i < 60; i++) rival.run(() => sleep(1000), of('b', 'x'));
        await clock.advance('20s');
        expect(both).toHaveLength(1);
      },
    );

    test('a call that is refused or aborted is charged nowhere', async () => {
      const { clock, limiter, submit, watch } = newWorld();
      const api = limiter({ limits: '9/h', rules: rulesOf('9/h', '1/h') });
      submit(api, 1, of('a', 'x'));
      await clock.advance('1s');
      const controller = new AbortController();
      const calls = [{ maxWait: '1s' }, { signal: controller.signal }].map((more) =>
        watch(api.run(noop, of('a', 'x', more))),
      );
      await clock.advance('1s');
      controller.abort();
      await clock.advance('1s');
      const status = watch(api.status());
      await clock.advance('1s');
      expect(calls.map(({ error }) => error.name)).toEqual(['RateLimited', 'AbortError']);
      expect(calls[0].error.message).toContain('for model=x, the limit 1/h is used up');
      expect(
        [status.value, ...status.value.scopes].flatMap(({ limits }) => limits.map(({ used }) => used)),
      ).toEqual([1, 1, 1]);
    });
  });

  test.each([
    ['waits', {}],
    ['will not wait long', { maxWait: 500 }],
  ])('a call that %s, and may use the headroom, gets a key that a blocked call keeps', async (_, more) => {
    const { clock, limiter, submit } = newWorld();
    const api = limiter({ limits: '2/s', perKey: '1/s', headroom: '50%' });
    submit(api, 1, { key: 'a' });
    await clock.advance(200);
    const blocked = submit(api, 1, { key: 'b' });
    await clock.advance(200);
    const urgent = submit(api, 1, { key: 'b', priority: 1, ...more });
    await clock.advance('3s');
    expectTimes([...urgent, ...blocked], [400, 1400]);
  });

  test.each([1, 2])(
    'at %i/s, a higher priority goes before a blocked call that keeps its key',
    async (rate) => {
      const { clock, limiter, submit } = newWorld();
      const api = limiter({ limits: `${rate}/s`, perKey: '1/min' });
      for (let i = 0; i < rate; i++) submit(api, 1, { key: `a${i}` });
      await clock.advance(200);
      const blocked = submit(api, 1, { key: 'b' });
      await clock.advance(200);
      const urgent = submit(api, 1, { key: 'b', priority: 1 });
      await clock.advance('3s');
      expectTimes(urgent, [1000]);
      expect(blocked).toEqual([]);
    },
  );

  test('all the urgent calls that fit get what a blocked call keeps, though they will not wait', async () => {
    const { clock, limiter, submit } = newWorld();
    const api = limiter({ limits: '6/s', perKey: '100 tokens/min', headroom: '50%' });
    submit(api, 3, { key: 'a', cost: { tokens: 1 } });
    await clock.advance(200);
    submit(api, 1, { key: 'b', cost: { tokens: 100 } });
    await clock.advance(200);
    const urgent = submit(api, 2, { key: 'b', cost: { tokens: 10 }, priority: 1, maxWait: 500 });
    await clock.advance('3s');
    expectTimes(urgent, [400, 400]);
  });

  test('processes that list concurrent rules in different orders never deadlock', async () => {
    const { clock, limiter, sleep } = newWorld();
    const rules = [...'abc'].map((name) => ({ when: { [name]: 1 }, limits: '1 concurrent' }));
    const running = { a: 0, b: 0, c: 0 };
    let done = 0;
    let most = 0;
    for (const order of [rules, rules.toReversed(), [rules[1], rules[2], rules[0]]]) {
      const api = limiter({ rules: order });
      for (let i = 0; i < 20; i++) {
        const names = [...['ab', 'bc', 'ca', 'abc'][i % 4]];
        const work = async () => {
          for (const name of names) most = Math.max(most, ++running[name]);
          await sleep(100);
          for (const name of names) running[name]--;
          done++;
        };
        api.run(work, { tags: Object.fromEntries(names.map((name) => [name, 1])) });
      }
    }
    await clock.advance(slackMs ? '15s' : '6s');
    expect([done, most]).toEqual([60, 1]);
  });

  test('a call waits once and is granted once, however many scopes it waits in', async () => {
    const { clock, limiter, submit, events } = newWorld();
    const api = limiter({
      limits: '1/3s',
      rules: [
        { per: 'tenant', limits: '1/s' },
        { per: 'model', limits: '1/2s' },
      ],
    });
    submit(api, 2, of('a', 'x'));
    await clock.advance('5s');
    expect(events.map(({ type }) => type)).toEqual(['wait', 'done', 'grant', 'done']);
    expectTimes([events[2].waitedMs, events[3].waitedMs], [3000, 3000]);
  });
});

test.each([
  ['its own process', 1],
  ['another process', 2],
])('a call that keeps being set back by the streams of %s soon goes', async (_, processes) => {
  const { clock, limiter, submit } = manualWorld();
  const rules = [
    { per: 'tenant', limits: '1/300ms' },
    { per: 'model', limits: '1/300ms' },
  ];
  const apis = Array.from({ length: processes }, () => limiter({ rules, fairBy: 'flow' }));
  const stream = (tenant, model) => submit(apis.at(-1), 30, { tags: { tenant, model, flow: model } });
  const rivals = stream('a', 'y');
  await clock.advance(1);
  stream('b', 'x');
  await clock.advance(1);
  const both = submit(apis[0], 1, of('a', 'x'));
  await clock.advance('9s');
  expect(both).toHaveLength(1);
  expect(rivals.filter((atMs) => atMs < both[0]).length).toBeLessThan(8);
});

test('the writes for a call do not grow with the queue when its scopes take turns at being full', async () => {
  async function writesFor(queued) {
    const { clock, limiter, submit, store } = remoteWorld();
    const api = limiter({
      rules: [
        { per: 'tenant', limits: '2/s' },
        { per: 'model', limits: '3/2s' },
      ],
    });
    const times = submit(api, queued, of('a', 'x'));
    await clock.advance('5s');
    const before = [store.writes, times.length];
    await clock.advance('20s');
    return (store.writes - before[0]) / (times.length - before[1]);
  }
  expect(await writesFor(2000)).toBeLessThan(1.2 * (await writesFor(50)));
});

describe('a long queue whose scopes take turns at being full', () => {
  /** Call `i` is of one of six kinds. `sent` gains its number as it leaves. */
  async function queued(count, optionsOf = noop) {
    const world = manualWorld();
    const rules = [
      { when: { model: 'a' }, limits: '3 concurrent' },
      { per: 'tenant', limits: '2 concurrent' },
    ];
    const api = world.limiter({ limits: '4 concurrent', rules });
    const sent = [];
    function send(i, more) {
      const work = () => sent.push(i) && world.sleep(50 + (i % 7) * 10);
      return world.watch(api.run(work, of(i % 3, 'ab'[i % 2], more)));
    }
    const calls = Array.from({ length: count }, (_, i) => send(i, optionsOf(i)));
    await world.clock.advance('3s');
    return { ...world, api, sent, calls, send };
  }

  test('takes no more work for a call than a shorter one', async () => {
    // Joining a queue reads the clock.
    async function readingsFor(count) {
      const { clock, sent } = await queued(count);
      const now = vi.spyOn(clock, 'now');
      await clock.advance('2s');
      expect(sent.length).toBeGreaterThan(230);
      return now.mock.calls.length;
    }
    expect(await readingsFor(4800)).toBeLessThan(1.5 * (await readingsFor(1200)));
  });

  test('goes in order and at the full rate, and a higher priority first', async () => {
    const { clock, api, sent, send } = await queued(1200);
    const before = sent.length;
    expect((await api.status()).waiting).toBe(1200 - before);
    for (let i = 1200; i < 1206; i++) send(i);
    send(6000, { priority: 1 });
    await clock.advance('23s');
    expect(sent).toHaveLength(1207);
    expect(sent.indexOf(6000)).toBeLessThan(before + 20);
    for (let kind = 0; kind < 6; kind++) {
      const ofKind = sent.filter((i) => i % 6 === kind && i !== 6000);
      expect(ofKind).toEqual(ofKind.toSorted((a, b) => a - b));
    }
  });

  test('sends none of its last calls that setLimits has made too large', async () => {
    const { clock, api, calls } = await queued(1200, (i) => (i >= 1194 ? { cost: 1001 } : {}));
    await api.setLimits(['4 concurrent', '1000/s']);
    await clock.advance('40s');
    expect(calls.slice(1194).map(({ error }) => error?.message)).toEqual(
      repeated([expect.stringContaining('can never fit'), 6]),
    );
    expect(calls.filter((call) => 'value' in call)).toHaveLength(1194);
  });

  test('lets its last calls abort, time out and be closed', async () => {
    const controller = new AbortController();
    const { signal } = controller;
    const last = (i) => (i >= 1194 ? { maxWait: '4s' } : i >= 1188 ? { signal } : {});
    const { clock, api, calls } = await queued(1200, last);
    controller.abort();
    await clock.advance('2s');
    expect(calls.slice(1188).map(({ error, atMs }) => [error.name, atMs])).toEqual(
      repeated([['AbortError', 3000], 6], [['RateLimited', 4000], 6]),
    );
    await api.close();
    await clock.advance('1s');
    expect(calls.filter(({ atMs }) => atMs === undefined)).toEqual([]);
    expect([calls[1187].error.reason, getEventListeners(signal, 'abort')]).toEqual(['closed', []]);
  });
});

test("a free call is not sent back when another limiter's write drops its empty entry", async () => {
  const { clock, limiter, submit } = manualWorld();
  const [busy, api] = [1, 2].map(() => limiter({ rules: [{ per: 'tenant', limits: '1/s' }] }));
  submit(busy, 2, of('a'));
  await clock.advance(10);
  // A call that went round for ever would let no timer fire.
  const controller = new AbortController();
  const now = vi.spyOn(clock, 'now').mockImplementation(() => {
    if (now.mock.calls.length > 1000) controller.abort();
    return 10;
  });
  const options = { cost: 0, priority: 1, signal: controller.signal };
  expect(await api.run(() => 'ran', of('a', undefined, options))).toBe('ran');
});
