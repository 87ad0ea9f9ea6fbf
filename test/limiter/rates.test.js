import { describe, expect, test } from 'vitest';
import { ManualClock } from '../../src/testing/index.js';
import { manualWorld, repeated } from '../support/manual.js';

/** The most of the sorted `times` that lie within any one span. */
function mostWithin(times, spanMs) {
  let start = 0;
  return times.reduce((most, atMs, i) => {
    while (times[start] <= atMs - spanMs) start++;
    return Math.max(most, i - start + 1);
  }, 0);
}

describe('windows', () => {
  test('slide, so a burst just before a boundary is not followed by another', async () => {
    const { clock, limiter, submit } = manualWorld();
    const api = limiter({ limits: '5/s' });
    await clock.advance(990);
    const times = submit(api, 10);
    await clock.advance('5s');
    expect(times).toEqual(repeated([990, 5], [1990, 5]));
  });

  test('give nothing back before a whole window has passed', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: '6/min' }), 13);
    await clock.advance('5min');
    expect(times).toEqual(repeated([0, 6], [60_000, 6], [120_000, 1]));
  });

  test('save nothing up while idle', async () => {
    const { clock, limiter, submit } = manualWorld();
    const api = limiter({ limits: '2/s' });
    await clock.advance('1h');
    const times = submit(api, 8);
    await clock.advance('5s');
    expect(times.map((ms) => ms - 3_600_000)).toEqual([0, 0, 1000, 1000, 2000, 2000, 3000, 3000]);
  });

  test('do not catch up after a blocked event loop', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: '1/100ms' }), 20);
    await clock.advance(50);
    clock.stall(1000);
    await clock.advance(200);
    expect(times).toEqual([0, 1050, 1150, 1250]);
  });

  test('hold and stay full when timers fire early and late', async () => {
    class SloppyClock extends ManualClock {
      #count = 0;
      after(delayMs, wake) {
        return super.after(delayMs + (((this.#count++ * 7) % 61) - 10) / 10, wake);
      }
    }
    const { clock, limiter, submit } = manualWorld({ clock: new SloppyClock() });
    const times = submit(limiter({ limits: '500/s', onEvent: undefined }), 30_000);
    await clock.advance('61s');
    expect(times).toHaveLength(30_000);
    expect(mostWithin(times, 1000)).toBe(500);
  });

  test('several are charged in one step', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: ['3/s', '5/10s'] }), 10);
    await clock.advance('20s');
    expect(times).toEqual(repeated([0, 3], [1000, 2], [10_000, 3], [11_000, 2]));
  });

  test('a call that one limit refuses is charged to none', async () => {
    const api = manualWorld().limiter({ limits: ['10/s', '100 tokens/s'] });
    await api.run(() => {}, { cost: { tokens: 80 } });
    expect(await api.tryAcquire({ cost: { tokens: 30 } })).toBeUndefined();
    expect((await api.status()).limits.map(({ used }) => used)).toEqual([1, 80]);
  });

  test('a large limit keeps a small record, and is still nearly all used', async () => {
    const { clock, store, limiter } = manualWorld();
    const api = limiter({ limits: '1000/s', onEvent: undefined });
    const times = [];
    const call = () => api.run(() => times.push(clock.now()));
    // A stamp per millisecond is far more than the log keeps.
    for (; clock.now() < 1000; clock.stall(1)) await call();
    for (let i = 0; i < 9000; i++) call();
    await clock.advance('9s');
    expect(mostWithin(times, 1000)).toBe(1000);
    expect(times.length).toBeGreaterThan(9900);
    expect(JSON.stringify(store.open({ name: 'api' }).read().record).length).toBeLessThan(2500);
  });

  test('fractional costs that add up to the limit all fit', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: '3 credits/s' }), 31, { cost: 0.1 });
    await clock.advance('2s');
    expect(times).toEqual(repeated([0, 30], [1000, 1]));
  });
});

describe('buckets', () => {
  test('start full, then refill evenly', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: '4/s burst 8' }), 12);
    await clock.advance('5s');
    expect(times).toEqual([...repeated([0, 8]), 250, 500, 750, 1000]);
  });

  test('carry a fractional interval with no drift and no endless loop', async () => {
    const { clock, limiter, submit } = manualWorld();
    const times = submit(limiter({ limits: '3/s burst 2' }), 302);
    await clock.advance('101s');
    expect(times.slice(0, 5)).toEqual([0, 0, 334, 667, 1000]);
    expect(times.at(-1)).toBe(100_000);
  });

  test('a wait of 0.0001 ms ends', async () => {
    const { clock, limiter, submit } = manualWorld();
    const api = limiter({ limits: '1/s' });
    submit(api, 1);
    await clock.advance(999.9999);
    const times = submit(api, 1);
    await clock.advance(2);
    expect(times).toEqual([1000.9999]);
  });
});

describe('concurrency', () => {
  test('holds a slot for as long as the call runs, also when it fails', async () => {
    const { clock, limiter, sleep } = manualWorld();
    const api = limiter({ limits: '2 concurrent' });
    const starts = [];
    const work = (ms) => async () => {
      starts.push(clock.now());
      await sleep(ms);
      if (ms === 60_000) throw new Error('failed');
    };
    const all = Promise.allSettled([60_000, 90_000, 5, 5].map((ms) => api.run(work(ms))));
    await clock.advance('2min');
    await all;
    expect(starts).toEqual([0, 0, 60_000, 60_005]);
  });

  test('releasing twice frees one slot', async () => {
    const api = manualWorld().limiter({ limits: '2 concurrent' });
    const [first] = [await api.acquire(), await api.acquire()];
    first.release();
    first[Symbol.dispose]();
    expect(await api.tryAcquire()).toBeDefined();
    expect(await api.tryAcquire()).toBeUndefined();
  });
});

describe('changing limits', () => {
  async function withEightUsed() {
    const world = manualWorld();
    const api = world.limiter({ limits: '10/min' });
    world.submit(api, 8);
    await world.clock.advance('1s');
    return { ...world, api };
  }

  test('a lower one keeps what was spent', async () => {
    const { clock, api, submit } = await withEightUsed();
    await api.setLimits('5/min');
    const times = submit(api, 1);
    await clock.advance('2min');
    expect(times).toEqual([60_000]);
  });

  test('a higher one applies at once, also to calls that wait', async () => {
    const { clock, api, submit } = await withEightUsed();
    const times = submit(api, 13);
    await clock.advance('1s');
    await api.setLimits('20/min');
    expect((await api.status()).limits.map(({ limit }) => limit)).toEqual(['20/min']);
    await clock.advance('2min');
    expect(times).toEqual(repeated([1000, 2], [2000, 10], [60_000, 1]));
  });

  test.each([
    ['8/h', 3_600_000],
    ['1/10s burst 8', 10_000],
    ['8/5s', 5000],
  ])('%s takes over what another kind of limit counted', async (limit, atMs) => {
    const { clock, api, submit } = await withEightUsed();
    await api.setLimits(limit);
    const times = submit(api, 1);
    await clock.advance('2h');
    expect(times).toEqual([atMs]);
  });

  test('calls that wait with no cost count in a new unit', async () => {
    const { clock, api, submit } = await withEightUsed();
    const times = submit(api, 7);
    await clock.advance('1s');
    await api.setLimits('2 messages/min');
    await clock.advance('3min');
    expect(times).toEqual(repeated([1000, 2], [2000, 2], [62_000, 2], [122_000, 1]));
  });

  test('a key is refused, and changes nothing', async () => {
    const { api } = await withEightUsed();
    await expect(api.setLimits('1000/s', { key: 'a' })).rejects.toThrow(/setLimits takes no options/);
    expect((await api.status()).limits).toMatchObject([{ limit: '10/min' }]);
  });

  test('a waiting cost that no longer fits is refused', async () => {
    const { clock, api, watch } = await withEightUsed();
    const call = watch(api.run(() => {}, { cost: 6 }));
    await api.setLimits('5/min');
    await clock.advance(0);
    expect(call.error.message).toMatch(/cost of 6 requests can never fit the limit "5\/min"/);
  });

  test('a cost that no longer fits is refused although it waited to be admitted among many keys', async () => {
    const { clock, limiter, watch } = manualWorld();
    const api = limiter({ limits: '10/s', perKey: '10/s' });
    const calls = Array.from({ length: 300 }, (_, i) => watch(api.run(() => {}, { key: `${i}`, cost: 6 })));
    api.setLimits('5/s');
    await clock.advance('1min');
    expect(calls.filter(({ error }) => /can never fit/.test(error?.message))).toHaveLength(300);
  });
});
