import { describe, expect, test } from 'vitest';
import { gapsMs } from '../support/strict-server.js';
import { textStore } from '../support/text-store.js';
import { linkWorld } from './links.js';

const FAR = { wayMs: 35 };

/** Floods for `ms`, over a link with 1 ms of jitter each way, on which `lateShare` of the packets are 200 ms late. */
async function flooded(amount, windowMs, { tripMs, lateShare = 0, ms, ...options }) {
  const world = linkWorld(amount, windowMs);
  const wayMs = () => tripMs / 2 + world.random() + (world.random() < lateShare ? 200 : 0);
  world.flood(world.limiter(options), () => ({ outMs: wayMs(), backMs: wayMs() }));
  await world.clock.advance(ms);
  return world;
}

/** One limiter that has kept `1/100ms` full over a round trip of 70 ms, and whose last call has just been answered. */
async function warmWorld(options) {
  const world = linkWorld(1, 100, options);
  const limiter = world.limiter();
  /** Makes one call, and resolves to how long after the one before it was sent. */
  const next = async (link = FAR, by = limiter) => {
    let isOver = false;
    world.call(by, link).then(() => (isOver = true));
    while (!isOver) await world.clock.advance(10);
    return world.arrivals.at(-1).sentMs - world.arrivals.at(-2).sentMs;
  };
  world.flood(limiter, () => FAR, { callers: 1, untilMs: 3000 });
  await world.clock.advance(3000);
  await next();
  return { ...world, own: limiter, next };
}

describe('the share of a quota that is used', () => {
  test.each([
    [10, 1000, 2, 0.98],
    [10, 1000, 70, 0.98],
    [10, 1000, 220, 0.98],
    [1, 100, 70, 0.88],
    [1, 100, 220, 0.8],
  ])('%i per %i ms at a round trip of %i ms', async (amount, windowMs, tripMs, least) => {
    const world = await flooded(amount, windowMs, { tripMs, ms: '15s' });
    expect(world.refused()).toBe(0);
    expect(world.used()).toBeGreaterThan(least);
  });

  // At 110 and 140 ms the bucket has nearly refilled when each answer comes.
  test.each([70, 110, 140])('a bucket of one gains as a window does, at %i ms', async (tripMs) => {
    const bucket = await flooded(1, 100, { tripMs, ms: '6s', limits: '10/s burst 1' });
    expect(bucket.refused()).toBe(0);
    expect(bucket.used(3000)).toBeGreaterThan(0.9);
  });

  test('with 2% of packets 200 ms late, which a given margin does not cover', async () => {
    const link = { tripMs: 70, lateShare: 0.02, ms: '40s' };
    const world = await flooded(10, 1000, link);
    expect(world.refused() / world.arrivals.length).toBeLessThan(0.003);
    expect(world.used()).toBeGreaterThan(0.9);
    expect((await flooded(10, 1000, { ...link, ms: '15s', margin: 50 })).refused()).toBeGreaterThan(0);
  });

  test('a given margin is kept, whatever the answers show', async () => {
    const world = linkWorld(1, 100);
    world.flood(world.limiter({ margin: 50 }), () => FAR);
    await world.clock.advance('4s');
    expect(new Set(gapsMs(world.arrivals))).toEqual(new Set([150]));
  });

  test.each([
    ['3 s', () => 3000],
    ['from 0 to 600 ms', (index) => (index % 7) * 100],
  ])('work of %s is no round trip, and costs the margin alone', async (_name, workMs) => {
    const world = linkWorld(10, 1000);
    world.flood(world.limiter(), (index) => ({ ...FAR, workMs: workMs(index) }), { callers: 50 });
    await world.clock.advance('9s');
    expect(new Set(gapsMs(world.arrivals, 10))).toEqual(new Set([1050]));
  });
});

// The floor is 68 ms, so a call is stamped 52 ms after its send: the next goes 102 ms after it, or 152 with no head start.
describe('a head start', () => {
  test('follows a call by its window and what its answer was late', async () => {
    const { next, refused } = await warmWorld();
    expect(await next({ ...FAR, outMs: 335 })).toBe(102);
    expect(await next()).toBe(402);
    expect(refused()).toBe(0);
  });

  test('waits for an answer for 1 s at most', async () => {
    const { call, own, clock, arrivals } = await warmWorld();
    call(own, { ...FAR, backMs: 5000 });
    call(own, FAR);
    await clock.advance(2000);
    expect(gapsMs(arrivals).at(-1)).toBe(1050);
  });

  test.each([
    ['route', { route: 'search' }],
    ['model', { model: 'small' }],
  ])('is not taken by or after the first calls of a %s', async (_name, other) => {
    const { next } = await warmWorld();
    expect([await next({ ...FAR, ...other }), await next(), await next()]).toEqual([152, 152, 102]);
  });

  test('is not taken by a new process, which may be nearer', async () => {
    const { next, limiter, refused } = await warmWorld();
    expect(await next({ wayMs: 1 }, limiter())).toBe(152);
    expect(refused()).toBe(0);
  });

  test('is not taken by or after a call of run', async () => {
    const { next, own, clock, arrivals } = await warmWorld();
    const lastMs = arrivals.at(-1).sentMs;
    const ran = own.run(() => clock.now());
    expect(await next()).toBe(152 + 100);
    expect((await ran) - lastMs).toBe(152);
  });

  test('is not taken after a write by a release that does not date its calls', async () => {
    const { next, store } = await warmWorld({ storeOf: textStore });
    store.edit((record) => record.revision++);
    expect([await next(), await next()]).toEqual([152, 102]);
  });

  test('is not taken for 10 minutes after a refusal', async () => {
    const world = linkWorld(1, 100);
    const link = (index) => ({ ...FAR, kind: index === 25 ? 'throttled' : undefined });
    const limiter = world.limiter({ adaptive: false });
    world.flood(limiter, link, { untilMs: 4000 });
    const usedUntil = async (atMs) => {
      await world.clock.advance(atMs - world.clock.now());
      return world.used(atMs - 500);
    };
    expect(await usedUntil(3100)).toBeCloseTo(100 / 102);
    await world.clock.advance(597_000 - world.clock.now());
    world.flood(limiter, () => FAR);
    expect(await usedUntil(602_000)).toBeCloseTo(100 / 152);
    expect(await usedUntil(605_000)).toBeCloseTo(100 / 102);
  });

  test.each([
    ['between its grant and its refusal', (world) => world.arrivals.length === 26],
    ['after a refusal', (world) => world.arrivals.length === 30],
  ])('is suspended although the record is lost %s', async (_name, isTime) => {
    const world = linkWorld(1, 100, { storeOf: textStore });
    const link = (index) => ({ ...FAR, kind: index === 25 ? 'throttled' : undefined });
    world.flood(world.limiter({ adaptive: false }), link);
    while (!isTime(world)) await world.clock.advance(10);
    world.store.text = undefined;
    await world.clock.advance(12_000 - world.clock.now());
    expect(world.used(11_000)).toBeCloseTo(100 / 152);
  });

  test("stays suspended in a rule's scope that is idle during the pause", async () => {
    const world = linkWorld(1, 100);
    const link = (index) => ({ ...FAR, model: 'small', kind: index === 25 ? 'throttled' : undefined });
    const rules = [{ per: ['model'], limits: '1/100ms' }];
    world.flood(world.limiter({ adaptive: false, limits: [], rules, pausePer: [] }), link);
    await world.clock.advance('12s');
    expect(world.used(11_000)).toBeCloseTo(100 / 152);
  });

  test('is taken after a refusal that came before the first head start', async () => {
    const world = linkWorld(1, 100);
    const link = (index) => ({ ...FAR, kind: index === 5 ? 'throttled' : undefined });
    world.flood(world.limiter({ adaptive: false }), link);
    await world.clock.advance('8s');
    expect(world.used(7000)).toBeCloseTo(100 / 102);
  });

  test('is not taken after an answer that was quicker than the floor', async () => {
    const { next } = await warmWorld();
    await next({ outMs: 35, backMs: 25 });
    expect(await next()).toBe(160);
  });

  test('does not show in status as a call too many', async () => {
    const { call, own, clock } = await warmWorld();
    call(own, FAR);
    await clock.advance(40);
    expect((await own.status()).limits[0].used).toBe(1);
  });
});

test('a near process does not follow a far one too soon', async () => {
  const world = linkWorld(1, 100);
  for (const wayMs of [30, 10]) world.flood(world.limiter(), () => ({ wayMs }));
  await world.clock.advance('8s');
  expect(world.refused()).toBe(0);
  expect(world.used(4000)).toBeGreaterThan(0.78);
});

describe('a shorter way that is hidden by longer work takes no head start', () => {
  const NEAR = { wayMs: 10, workMs: 70, route: 'search' };

  test.each([
    ['from another process', [() => FAR, () => NEAR]],
    ['to another host', [(index) => (index % 3 ? { ...FAR, host: 'far' } : { ...NEAR, host: 'near' })]],
  ])('%s', async (_name, links) => {
    const world = linkWorld(1, 100);
    for (const link of links) world.flood(world.limiter(), link);
    await world.clock.advance('6s');
    expect(world.refused()).toBe(0);
  });

  test('but longer work on the same way does', async () => {
    const world = linkWorld(1, 100);
    world.flood(world.limiter(), (index) => (index % 2 ? FAR : { ...FAR, workMs: 10, route: 'search' }));
    await world.clock.advance('6s');
    expect(world.refused()).toBe(0);
    expect(world.used(4000)).toBeGreaterThan(0.9);
  });
});

test('a floor just under the margin follows a link that gets slower', async () => {
  const world = linkWorld(1, 200);
  world.flood(world.limiter(), (index) => ({ wayMs: index < 20 ? 25 : 60 }));
  await world.clock.advance('33s');
  expect(world.refused()).toBe(0);
  expect(world.used(31_000)).toBeGreaterThan(0.95);
});

test('a limiter far below its limit keeps no round trips, and one that falls below it drops them', async () => {
  const { clock, store, call, flood, limiter } = linkWorld(10, 1000, { storeOf: textStore });
  const own = limiter();
  const keepsTrips = async (calls, gapMs) => {
    for (let i = 0; i < calls; i++) await Promise.all([call(own, FAR), clock.advance(gapMs)]);
    return store.text.includes('roundTrips');
  };
  expect(await keepsTrips(15, 400)).toBe(false);
  flood(own, () => FAR, { untilMs: clock.now() + 1 });
  await clock.advance(3000);
  expect(await keepsTrips(1, 400)).toBe(true);
  expect(await keepsTrips(16, 1000)).toBe(false);
});
