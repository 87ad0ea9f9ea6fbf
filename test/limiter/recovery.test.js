// Finishing a job against a server whose real limit is below the declared one.
import { describe, expect, test } from 'vitest';
import { markTraffic } from '../../src/core/traffic.js';
import { COUNTERS } from '../support/counters.js';
import { modelApi } from '../support/model-api.js';
import { remoteWorld } from '../support/remote.js';
import { seededRandom } from '../support/stalls.js';

const ONE_SECOND = { 'retry-after': '1' };
const limited = (accepts, headers) => (request) => (accepts(request.nowMs) ? [200] : [429, headers]);
const statuses = (outcomes) => [...new Set(outcomes.map(({ value, error }) => value ?? error?.name))];

describe.each(['sliding', 'fixed'])('against a %s window', (kind) => {
  describe.each([
    ['in one process', () => ({})],
    ['in three on a remote store', () => ({ world: remoteWorld(), processes: 3 })],
  ])('%s', (_, place) => {
    test.each([
      [50, 5, [], ONE_SECOND],
      [50, 5, '50/s', ONE_SECOND],
      [50, 5, '10/s', ONE_SECOND],
      [50, 5, '6/s', ONE_SECOND],
      [100, 10, '600 RPM', ONE_SECOND],
      [100, 10, '600 RPM', {}],
    ])(
      '%i calls at a real %i a second, declared as %j, finish soon after %j',
      async (count, real, limits, headers) => {
        const server = modelApi(limited(COUNTERS[kind](real, 1000), headers), { limits }, place());
        const calls = server.calls(count);
        const endMs = await server.finish(calls);
        expect(statuses(calls)).toEqual([200]);
        expect(endMs).toBeLessThanOrEqual(1.5 * 1000 * (count / real - 1));
        expect(server.refusals(500)).toBeLessThanOrEqual(5);
      },
    );
  });
});

test('without the pace, the same job is refused again and again', async () => {
  const server = modelApi(limited(COUNTERS.sliding(5, 1000), ONE_SECOND), { adaptive: false });
  await server.finish(server.calls(50));
  expect(server.refusals(500)).toBeGreaterThan(100);
});

test("a bucket's first burst is not taken for its rate", async () => {
  const server = modelApi(limited(COUNTERS.bucket(40, 20_000), ONE_SECOND));
  const calls = server.calls(140);
  expect(await server.finish(calls)).toBeLessThan(1.5 * 50_000);
  expect([statuses(calls), server.refusals(500) < 10]).toEqual([[200], true]);
});

test('a refusal just after the first pause does not cut the pace to the calls before it', async () => {
  const accepts = COUNTERS.sliding(10, 1000);
  let sent = 0;
  const server = modelApi(({ nowMs }) => (++sent !== 102 && accepts(nowMs) ? [200] : [429, ONE_SECOND]));
  expect(await server.finish(server.calls(100))).toBeLessThan(20_000);
});

test('answers that take 20 s do not hide how many calls were accepted', async () => {
  const accepts = COUNTERS.sliding(5, 1000);
  const server = modelApi(({ nowMs }) => (accepts(nowMs) ? [200, {}, 20_000] : [429, ONE_SECOND]));
  const calls = server.calls(50);
  expect(await server.finish(calls)).toBeLessThan(20_000 + 13_500);
  expect([statuses(calls), server.refusals(500)]).toEqual([[200], 0]);
});

test.each([[1], [200]])(
  'a quota by the minute that states no wait is waited out, for %i calls more',
  async (more) => {
    const server = modelApi(limited(COUNTERS.fixed(60, 60_000)));
    const calls = server.calls(60 + more);
    expect(await server.finish(calls)).toBeLessThan(Math.ceil(more / 60) * 60_000 * 1.6);
    expect(statuses(calls)).toEqual([200]);
  },
);

test('the pace is given up against a server that refuses one call in five at any pace', async () => {
  const random = seededRandom(3);
  const server = modelApi(() => (random() < 0.2 ? [429, ONE_SECOND] : [200]), { limits: '100/s' });
  const calls = server.calls(2000);
  await server.clock.advance('30s');
  expect((await server.api.status()).pace).toBeNull();
  expect(server.log.filter(({ nowMs }) => nowMs >= 20_000).length).toBeGreaterThan(500);
  await server.finish(calls);
  expect(statuses(calls)).toEqual([200]);
});

describe('a wait that is the same at every pace', () => {
  test('does not multiply the cuts where a few calls are refused at random', async () => {
    const endsMs = { true: 0, false: 0 };
    for (const seed of [1, 2, 3]) {
      for (const adaptive of [true, false]) {
        const random = seededRandom(seed);
        const answer = () => (random() < 0.03 ? [429, { 'retry-after': '5' }] : [200]);
        const server = modelApi(answer, { limits: '20/s', adaptive });
        endsMs[adaptive] += await server.finish(server.calls(300));
      }
    }
    expect(endsMs.true).toBeLessThan(1.8 * endsMs.false);
  });

  test('still leads to a real limit', async () => {
    const server = modelApi(limited(COUNTERS.sliding(10, 1000), { 'retry-after': '5' }), { limits: '20/s' });
    const calls = server.calls(600);
    expect(await server.finish(calls)).toBeLessThan(165_000);
    expect([statuses(calls), server.refusals(500) < 5]).toEqual([[200], true]);
  });
});

test('the pace is not given up against a small limit whose window is over a second, with no wait stated', async () => {
  const accepts = COUNTERS.sliding(2, 2000);
  const server = modelApi(({ nowMs }) => (accepts(nowMs) ? [200] : [429]), { limits: '8/2s' });
  const calls = server.calls(46);
  await server.finish(calls);
  expect(statuses(calls)).toEqual([200]);
  expect(server.refusals(1000)).toBeLessThanOrEqual(10);
});

test('a first pause that just misses the end of the window does not halve the pace', async () => {
  const server = modelApi(limited(COUNTERS.sliding(5, 2300), {}));
  expect(await server.finish(server.calls(50))).toBeLessThanOrEqual(1.5 * 2300 * 10);
});

test("a run that its request may yet replace is not counted as sent before a burst's start", () => {
  const holding = { unsent: { requests: 5 }, unanswered: { requests: 1 } };
  const record = { totalCalls: 10, members: [{ id: 'a', holding }], meters: [], owedUntilMs: 0 };
  markTraffic(record, 1000);
  expect(record.marks).toEqual([{ atMs: 1000, sent: 11 }]);
});

test('the pace comes back when such a server begins to refuse nearly all', async () => {
  const [random, accepts] = [seededRandom(3), COUNTERS.sliding(5, 1000)];
  const refuses = (nowMs) => (nowMs < 60_000 ? random() < 0.2 : !accepts(nowMs));
  const server = modelApi(({ nowMs }) => (refuses(nowMs) ? [429, ONE_SECOND] : [200]));
  await server.finish(server.calls(300));
  await server.clock.advance(60_000 - server.clock.now());
  await server.finish(server.calls(100));
  expect(server.refusals(62_500)).toBeLessThanOrEqual(5);
});

test('one refusal after a long clean run costs little, and is soon forgotten', async () => {
  let sent = 0;
  const server = modelApi(() => (++sent === 1200 ? [429, ONE_SECOND] : [200]), { limits: '20/s' });
  const calls = server.calls(1600);
  await server.clock.advance('75s');
  expect((await server.api.status()).pace).toBeNull();
  // With no refusal the last call would go at 79 s, and each window is longer by the round trip.
  expect(await server.finish(calls)).toBeLessThan(1.02 * 79_000 + 3000);
});

test('a refusal that a reported budget explains sets no pace', async () => {
  const budget = { ...ONE_SECOND, 'x-ratelimit-remaining': '0', 'x-ratelimit-reset': '1' };
  const paces = [];
  for (const headers of [budget, ONE_SECOND]) {
    const server = modelApi(limited(COUNTERS.sliding(5, 1000), headers));
    server.calls(20);
    await server.clock.advance(500);
    paces.push((await server.api.status()).pace?.rates);
  }
  expect(paces).toEqual([undefined, ['4.5/s']]);
});

test('a window that slides, and lets calls through one by one, is not taken to refuse at any pace', async () => {
  const server = modelApi(limited(COUNTERS.sliding(30, 60_000)));
  const calls = server.calls(200);
  expect(await server.finish(calls)).toBeLessThan(1.5 * 360_000);
  expect([statuses(calls), server.refusals(500) < 60]).toEqual([[200], true]);
});

describe('a quiet client', () => {
  /** Makes a call a minute, meets refusals for `blipMs` with `count` calls, and then makes five at once. */
  async function waitAfter(count, blipMs, headers) {
    const isRefused = (nowMs) => nowMs >= 180_000 && nowMs < 180_000 + blipMs;
    const server = modelApi(({ nowMs }) => (isRefused(nowMs) ? [429, headers] : [200]), { limits: '1000/h' });
    for (let i = 0; i < 3; i++) {
      server.calls(1);
      await server.clock.advance('1min');
    }
    const refused = server.calls(count);
    await server.clock.advance(2 * blipMs + 2000);
    const startMs = server.clock.now();
    return (await server.finish([...refused, ...server.calls(5)])) - startMs;
  }

  test.each([
    [3, 500, ONE_SECOND],
    [1, 7000, {}],
    [3, 7000, {}],
  ])('is not held to its own low rate after %i calls were refused for %i ms', async (...blip) => {
    expect(await waitAfter(...blip)).toBeLessThan(3500);
  });

  test('is not either after a second refusal, under a pace that it never used', async () => {
    const server = modelApi(({ path }) => (refusing.delete(path) ? [429, ONE_SECOND] : [200]));
    const refusing = new Set(['first', 'second']);
    for (const [path, gapMs] of [
      ['good', 1000],
      ['first', 9000],
      ['second', 2000],
    ]) {
      server.get(path);
      await server.clock.advance(gapMs);
    }
    expect((await server.finish(server.calls(5))) - 12_000).toBeLessThan(3000);
  });
});

test('a real limit far under two calls a second is still found', async () => {
  const server = modelApi(limited(COUNTERS.bucket(3, 15_000), { 'retry-after': '5' }));
  const calls = server.calls(40);
  expect(await server.finish(calls)).toBeLessThan(1.5 * 185_000);
  expect([statuses(calls), server.refusals(500) < 10]).toEqual([[200], true]);
});

describe('a call that is always refused', () => {
  test.each([
    // Pauses of 2, 4, 8, 16 and 30 s come to about a minute.
    [{}, {}, [6, 7]],
    [{ maxPause: '5s' }, {}, [3]],
    [{}, ONE_SECOND, [10]],
    [{ retry: 2 }, ONE_SECOND, [3]],
    [{ retry: 20 }, ONE_SECOND, [21]],
  ])('with %j after %j is sent %j times', async (options, headers, sent) => {
    const server = modelApi(() => [429, headers], options);
    const calls = server.calls(1);
    await server.finish(calls);
    expect(sent).toContain(server.log.length);
    expect(statuses(calls)).toEqual([429]);
  });

  test.each([[0], [50]])(
    'while others succeed pauses them once, and then backs off alone (body in %i ms)',
    async (bodyMs) => {
      const body = () =>
        new ReadableStream({ start: (stream) => server.sleep(bodyMs).then(() => stream.close()) });
      const server = modelApi(
        ({ path }) => (path === 'bad' ? [429, { 'retry-after': '5' }, 20, body()] : [200]),
        {
          limits: '1/100ms',
        },
      );
      const bad = server.watch(server.get('bad'));
      let going = true;
      (async () => {
        while (going) await server.get('good');
      })();
      await server.finish([bad]);
      going = false;
      const times = server.log.map(({ nowMs }) => nowMs);
      expect(times.filter((atMs, i) => atMs - times[i - 1] > 900)).toHaveLength(1);
      const own = server.log.filter(({ path }) => path === 'bad').map(({ nowMs }) => nowMs);
      expect([own.length, own.every((atMs, i) => i === 0 || atMs - own[i - 1] >= 5000)]).toEqual([10, true]);
    },
  );
});

test("a store's coarse clock does not take a wait of exactly maxPause above it", async () => {
  const world = remoteWorld();
  const open = world.store.open;
  world.store.open = (...args) => {
    const cell = open(...args);
    return {
      ...cell,
      update: (change) => cell.update((record, reading) => change(record, { ...reading, slackMs: 50 })),
    };
  };
  const server = modelApi(
    ({ nowMs }) => (nowMs < 1000 ? [429, { 'retry-after': '60' }] : [200]),
    { limits: '1/100ms' },
    { world },
  );
  const calls = server.calls(3);
  await server.finish(calls);
  expect(statuses(calls)).toEqual([200]);
});

describe('when one attempt in five fails, at 20 calls a second with answers of up to 1 s', () => {
  test.each([
    [{}, 0, 8],
    [{ budget: false }, 0, 4],
    [{ budget: 0.1 }, 25, 80],
  ])('with retry %j, %i to %i of 400 calls fail', async (retry, least, most) => {
    const random = seededRandom(5);
    const server = modelApi(() => [random() < 0.2 ? 529 : 200, {}, Math.ceil(1000 * random())], { retry });
    const calls = [];
    for (let i = 0; i < 400; i++) {
      calls.push(...server.calls(1));
      await server.clock.advance(50);
    }
    await server.finish(calls);
    const failed = calls.filter(({ value }) => value !== 200).length;
    expect([failed >= least, failed <= most, failed]).toEqual([true, true, failed]);
  });
});
