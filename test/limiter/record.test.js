import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decodeRecord, encodeRecord } from '../../src/core/codec.js';
import { describe as describeRecord } from '../../src/core/describe.js';
import { newRecord } from '../../src/core/record.js';
import { restore } from '../../src/core/restore.js';
import { refresh } from '../../src/core/upkeep.js';
import { StoreUnavailable } from '../../src/index.js';
import { ManualClock } from '../../src/testing/index.js';
import { distantWorld } from '../support/distant.js';
import { manualWorld, repeated } from '../support/manual.js';
import { textStore } from '../support/text-store.js';

const noop = () => {};
const used = async (api) => (await api.status()).limits[0].used;

function setUp() {
  const clock = new ManualClock();
  return manualWorld({ clock, store: textStore(clock) });
}

describe('the stored record', () => {
  const FORMAT_1 = readFileSync(new URL('./record-format-1.json', import.meta.url), 'utf8');

  test('opens whole in format 1', async () => {
    const { store, limiter } = setUp();
    store.text = FORMAT_1;
    store.offsetMs = 1500;
    expect(await limiter({ limits: [] }).status()).toMatchObject({
      limits: [
        { limit: '5/min', used: 3 },
        { limit: '10 tokens/s burst 900', used: 285 },
        { limit: '2 concurrent', used: 1 },
      ],
      waiters: [{ calls: 1 }],
      holders: [{ slots: 1 }],
      pause: { source: 'server', cause: 'HTTP 429', remainingMs: 1500 },
      serverBudgets: [{ unit: 'requests', remaining: 7, limit: 50 }],
      pace: { share: 0.7 },
    });
  });

  test("keeps a newer release's fields through an older one's write", async () => {
    const { clock, store, limiter } = setUp();
    const api = limiter({ limits: '5/min' });
    await api.run(noop);
    await clock.advance(0);
    store.edit((record) => {
      record.future = { a: 1 };
      record.meters[0].future = 2;
      record.members[0].future = 3;
    });
    await api.run(noop);
    await clock.advance(0);
    expect(JSON.parse(store.text)).toMatchObject({
      future: { a: 1 },
      meters: [{ used: 2, future: 2 }],
      members: [{ future: 3 }],
    });
  });

  test('in a format that is too new is refused by name, and left alone', async () => {
    const { store, limiter } = setUp();
    store.text = '{"format":2}';
    await expect(limiter({ limits: '5/min' }).run(noop)).rejects.toThrow(/format 2.*Upgrade paceline/);
    expect(store.text).toBe('{"format":2}');
  });

  test('that is unreadable gives one warning and a pause of 1 s, and then the limit holds', async () => {
    const { clock, store, events, limiter, submit } = setUp();
    store.text = FORMAT_1.slice(0, 300);
    const times = submit(limiter({ limits: '5/10s' }), 6);
    await clock.advance('20s');
    expect(times).toEqual(repeated([1000, 5], [11_000, 1]));
    expect(events.filter(({ type }) => type === 'warning')).toMatchObject([{ code: 'record-unreadable' }]);
  });

  test.each([
    [120_000, 0],
    [365 * 86_400_000, 0],
    [30_000, 31_000],
  ])('with a release stamped %d ms ahead makes a call wait %d ms', async (aheadMs, waitMs) => {
    const { clock, store, limiter, submit } = setUp();
    store.offsetMs = aheadMs;
    await limiter({ limits: '1/s' }).run(noop);
    await clock.advance(0);
    store.offsetMs = 0;
    const times = submit(limiter({ limits: '1/s' }), 1);
    await clock.advance('1min');
    expect(times).toEqual([waitMs]);
  });

  test('counts the calls that are made while its clock is set back to before it began', async () => {
    const { clock, store, limiter, submit } = setUp();
    const api = limiter({ limits: '2/s' });
    store.offsetMs = 3000;
    await api.run(noop);
    await clock.advance(0);
    store.offsetMs = 0;
    const times = submit(api, 3);
    await clock.advance('1min');
    expect(times).toEqual([0, 4000, 4000]);
  });

  test('counts a call once that takes its steps while its clock is set back to before it began', async () => {
    const { clock, store, limiter, sleep } = setUp();
    const api = limiter({ limits: '9/min', margin: 50 });
    store.offsetMs = 3000;
    await api.run(noop);
    await clock.advance(0);
    store.offsetMs = 0;
    api.run(() => sleep(20));
    await clock.advance('5s');
    expect(await used(api)).toBe(2);
  });

  test('counts a call once that took its steps while the store was down and lost the record', async () => {
    const { clock, store, limiter, sleep } = setUp();
    const api = limiter({ limits: '9/min', margin: 50 });
    api.run(async (permit) => {
      Object.assign(store, { mode: 'down', text: undefined });
      await sleep(20);
      permit.sent();
      await sleep(200);
    });
    await clock.advance('1s');
    store.mode = 'up';
    await clock.advance('3s');
    expect(await used(api)).toBe(1);
  });

  test('refunds no later call for a step that a lost record had stored, though it ran again in a lost race', async () => {
    const { clock, store, limiter, submit, sleep } = setUp();
    const link = { mode: 'up' };
    function open(id, codec) {
      const handle = store.open(id, codec);
      async function update(change) {
        if (link.mode === 'race') {
          change(undefined, { ...handle.read(), record: undefined });
          link.mode = 'up';
        }
        if (link.mode !== 'down') await handle.update(change);
        if (link.mode === 'up') return;
        link.mode = 'down';
        throw new StoreUnavailable('The connection broke.', { transient: true });
      }
      return { ...handle, update };
    }
    const limits = '100 tokens/10s';
    const [cutOff, other] = [limiter({ limits, store: { location: 'afar', open } }), limiter({ limits })];
    const [free, half] = [{ cost: { tokens: 0 } }, { cost: { tokens: 50 } }];
    cutOff.run(async (permit) => {
      link.mode = 'lose-reply';
      permit.sent();
      await sleep(8000);
      permit.settle({ tokens: 0 });
    }, half);
    await clock.advance(500);
    await other.run(noop, free);
    await clock.advance(2500);
    store.text = undefined;
    other.run(noop, free);
    await clock.advance(0);
    link.mode = 'race';
    await clock.advance('3s');
    const first = submit(other, 1, half);
    await clock.advance('3s');
    const later = submit(other, 2, half);
    await clock.advance('20s');
    expect([...first, ...later]).toEqual([6000, 10_000, 16_000]);
  });

  test('that is lost as its clock is set back brings back no pace, budget or lease from that clock', async () => {
    const { clock, store, limiter, submit } = setUp();
    const DAY_MS = 86_400_000;
    store.text = FORMAT_1;
    store.offsetMs = DAY_MS;
    store.edit((record) => {
      record.pacing = { low: 1, high: 1, atMs: DAY_MS, rampMs: 5000, nextAtMs: 0 };
      record.allowances[0].resetAtMs += DAY_MS;
      record.allowances[0].remaining = 1;
      for (const member of record.members) Object.assign(member, { seenAtMs: DAY_MS, place: undefined });
    });
    const api = limiter({ limits: '2 concurrent' });
    await api.run(noop);
    await clock.advance(0);
    store.text = undefined;
    store.offsetMs = 0;
    const times = submit(api, 3);
    await clock.advance('2min');
    expect(times).toEqual([1000, 1000, 1000]);
    expect(await api.status()).toMatchObject({ holders: [], serverBudgets: [], pace: null });
  });

  test('with any field damaged is either unreadable or safe to use', () => {
    const paths = (value, path = []) =>
      typeof value === 'object'
        ? Object.keys(value).flatMap((key) => [[...path, key], ...paths(value[key], [...path, key])])
        : [];
    const junk = fc.oneof(
      fc.constantFrom(undefined, null, 0, -1, 1e29, -1e29, 0.5, '', 'é', '__proto__', [], {}),
      fc.jsonValue(),
    );
    const outcomes = { read: 0, refused: 0 };
    const property = fc.property(
      fc.constantFrom(...paths(JSON.parse(FORMAT_1)).slice(1)),
      junk,
      (path, value) => {
        const damaged = JSON.parse(FORMAT_1);
        path.slice(0, -1).reduce((parent, key) => parent[key], damaged)[path.at(-1)] = value;
        const record = decodeRecord(JSON.stringify(damaged));
        outcomes[record ? 'read' : 'refused']++;
        if (!record) return;
        refresh(record, undefined, 1500);
        expect(describeRecord(record, record.members, 1500).nextFreeInMs).not.toBeNaN();
        expect(encodeRecord(record)).toMatch(/^[ -~]+$/);
      },
    );
    fc.assert(property, { seed: 6, numRuns: 5000 });
    expect(Math.min(outcomes.read, outcomes.refused)).toBeGreaterThan(500);
  });
});

describe('a lost record', () => {
  test.each(['idle', 'busy'])('is put back in full when the %s process comes back first', async (first) => {
    const { clock, store, events, limiter, submit } = setUp();
    const apis = { idle: limiter({ limits: '100/min' }), busy: limiter({ limits: '100/min' }) };
    submit(apis.idle, 1);
    await clock.advance(10);
    submit(apis.busy, 99);
    await clock.advance(10);
    store.text = undefined;
    expect(await apis[first].tryAcquire()).toBeUndefined();
    expect(await apis[first === 'idle' ? 'busy' : 'idle'].tryAcquire()).toBeUndefined();
    expect(await used(apis.idle)).toBe(100);
    expect((await apis.idle.status()).pause).toMatchObject({ source: 'recovery', remainingMs: 1000 });
    expect(events.filter(({ code }) => code === 'record-lost')).toHaveLength(2);
  });

  test.each([
    ['resumed', 'stale', 'recovery'],
    ['resumed', 'current', 'recovery'],
    ['paused', 'stale', 'user'],
    ['paused', 'current', 'user'],
  ])('of a quota that was %s stays so when the %s copy comes back first', async (last, first, source) => {
    const { clock, store, limiter } = setUp();
    const apis = { stale: limiter({ limits: '9/h' }), current: limiter({ limits: '9/h' }) };
    await clock.advance(10);
    await (last === 'resumed' ? apis.stale.pause('1h') : apis.stale.run(noop));
    await clock.advance(10);
    await (last === 'resumed' ? apis.current.resume() : apis.current.pause('1h'));
    await clock.advance(10);
    store.text = undefined;
    await apis[first].tryAcquire();
    await apis[first === 'stale' ? 'current' : 'stale'].tryAcquire();
    expect((await apis.stale.status()).pause.source).toBe(source);
  });

  test('is put back when the store returns to an older copy', async () => {
    const { clock, store, limiter, submit } = setUp();
    const api = limiter({ limits: '10/min' });
    submit(api, 2);
    await clock.advance(10);
    const older = store.text;
    submit(api, 5);
    await clock.advance(10);
    store.text = older;
    await api.tryAcquire();
    expect(await used(api)).toBe(7);
  });

  test('is not put back after it has expired, or after a reset', async () => {
    const { clock, store, events, limiter } = setUp();
    const api = limiter({ limits: '1/min' });
    await api.run(noop);
    await clock.advance('2min');
    store.text = undefined;
    await api.run(noop, { maxWait: 0 });
    await clock.advance(0);
    await limiter({ limits: [] }).reset();
    await api.run(noop, { maxWait: 0 });
    expect(events.filter(({ type }) => type !== 'done')).toEqual([]);
  });

  test.each([[[100, 200]], [[200, 100]]])(
    "a lost record gets back the server's latest report, of those at %j",
    (times) => {
      const record = newRecord('new', 300);
      for (const atMs of times) {
        const allowances = [
          { id: 'hour', unit: 'requests', remaining: 200 - atMs, atMs, heardAtMs: atMs, resetAtMs: 5000 },
        ];
        restore(record, { text: encodeRecord({ ...newRecord('old', 0), allowances }) }, 300);
      }
      expect(record.allowances).toMatchObject([{ remaining: 0 }]);
    },
  );
});

describe('a store that cannot be reached', () => {
  test.each(['silent', 'down'])(
    'and is %s stops calls, which fail after 10 s or at their abort',
    async (mode) => {
      const { clock, store, limiter, watch } = setUp();
      const api = limiter({ limits: '5/s' });
      const controller = new AbortController();
      store.mode = mode;
      const calls = [
        watch(api.run(noop)),
        watch(api.run(noop, { signal: controller.signal })),
        watch(api.pause('1s')),
      ];
      await clock.advance('3s');
      controller.abort('enough');
      calls.push(watch(api.run(noop)), watch(api.run(noop, { maxWait: '2s' })));
      await clock.advance('20s');
      expect(calls.map(({ atMs }) => atMs)).toEqual([10_000, 3000, 10_000, 13_000, 5000]);
      expect(calls.filter(({ error }) => error instanceof StoreUnavailable)).toHaveLength(4);
      expect(clock.pending).toBe(0);
    },
  );

  test('lets waiting calls go soon after it is back', async () => {
    const { clock, store, limiter, submit } = setUp();
    store.mode = 'down';
    const times = submit(limiter({ limits: '5/s' }), 1);
    await clock.advance(4100);
    store.mode = 'up';
    await clock.advance('1s');
    expect(times).toEqual([4250]);
  });

  test.each([
    ['not once it has left its window', 60_000, 0],
    ['while it is still in its window', 600_000, 1],
  ])('counts a call that it hears of only in a new record: %s', async (_, windowMs, counted) => {
    const { clock, store, limiter } = setUp();
    const api = limiter({ limits: `5/${windowMs}ms` });
    const permit = await api.acquire();
    store.mode = 'down';
    permit.release();
    await clock.advance('2min');
    Object.assign(store, { mode: 'up', text: undefined });
    api.run(noop);
    await clock.advance('2s');
    expect(await used(api)).toBe(counted + 1);
  });

  test('and loses a reply neither grants nor refunds twice', async () => {
    const { clock, store, limiter } = setUp();
    const api = limiter({ limits: ['100 tokens/min', '2 concurrent'] });
    await api.run(noop, { cost: 40 });
    await clock.advance(0);
    store.mode = 'lose-reply';
    const granted = api.acquire({ cost: 50 });
    await clock.advance('1s');
    expect((await api.status()).limits.map((limit) => limit.used)).toEqual([90, 1]);
    store.mode = 'lose-reply';
    (await granted).settle(20);
    await clock.advance('1s');
    expect(await used(api)).toBe(60);
  });

  test.each([
    ['an abort', 600, 'stop'],
    ['maxWait', 1110, expect.objectContaining({ name: 'StoreUnavailable' })],
  ])('%s ends the wait of a retry for a store that has gone silent', async (end, atMs, error) => {
    const { clock, store, limiter, watch, sleep } = distantWorld();
    const controller = new AbortController();
    if (end === 'an abort') clock.after(600, () => controller.abort('stop'));
    const fail = async () => {
      await sleep(100);
      store.tripMs = 60_000;
      throw new Error('503');
    };
    const options = { retryIf: () => true, signal: controller.signal, maxWait: 900 };
    const outcome = watch(limiter({ limits: '5/s' }).run(fail, options));
    await clock.advance('15s');
    expect(outcome).toEqual({ atMs, error });
  });

  test('a process that was blocked while it asked the store does not take the store for dead', async () => {
    const { clock, store, limiter, watch } = distantWorld();
    // Timers run before replies are read.
    store.tripMs = 1100;
    const outcome = watch(limiter({ limits: '5/s' }).run(() => 'sent', { maxWait: 0 }));
    await clock.advance(1);
    clock.stall('2s');
    await clock.advance(1);
    expect(outcome.value).toBe('sent');
  });

  test('a slot that was released during a long outage of the store is freed when the store is back', async () => {
    const { clock, store, limiter, watch, sleep } = distantWorld();
    store.presence = { address: () => 'alive', isDead: async () => false };
    limiter({ limits: '1 concurrent' }).run(() => sleep(200));
    await clock.advance(100);
    store.down = true;
    await clock.advance('30s');
    store.down = false;
    const outcome = watch(limiter({ limits: '1 concurrent' }).run(() => 'sent'));
    await clock.advance('11s');
    expect(outcome.value).toBe('sent');
  });

  test('closing while the store is down fails those who still wait for it', async () => {
    const { clock, store, limiter, watch } = distantWorld();
    const api = limiter({ limits: '5/s' });
    store.down = true;
    const outcome = watch(api.pause('1s'));
    await clock.advance(100);
    await api.close();
    await clock.advance('20s');
    expect(outcome.error?.name).toBe('StoreUnavailable');
  });

  test('a limiter that closes after a lost reply takes back the slot which that write stored', async () => {
    const clock = new ManualClock();
    const presence = { address: () => 'alive', isDead: async () => false };
    const { store, limiter, watch } = manualWorld({
      clock,
      store: Object.assign(textStore(clock), { presence }),
    });
    const api = limiter({ limits: '1 concurrent' });
    store.mode = 'lose-reply';
    watch(api.acquire());
    await clock.advance(0);
    store.mode = 'down';
    await api.close();
    store.mode = 'up';
    await clock.advance('1s');
    expect(await limiter({ limits: '1 concurrent' }).tryAcquire()).toBeDefined();
  });

  test('one old failure of the store refuses no call after two stalls in a row', async () => {
    const clock = new ManualClock();
    const { store, limiter, watch } = manualWorld({ clock, store: textStore(clock) });
    const api = limiter({ limits: '5/s' });
    store.mode = 'down';
    const first = watch(api.run(() => {}));
    await clock.advance(0);
    store.mode = 'up';
    clock.stall('11s');
    // The retry is under way, and its reply not yet read, when the second stall comes.
    watch(api.resume());
    clock.stall('11s');
    watch(api.resume());
    await clock.advance('1s');
    expect(first).not.toHaveProperty('error');
    expect(first.atMs).toBe(22_000);
  });

  describe('a store that needs three turns of the event loop', () => {
    function askIt() {
      const { clock, store, limiter, watch, sleep } = distantWorld();
      store.beforeReply = () => sleep(10).then(() => sleep(10));
      const api = limiter({ limits: '5/s' });
      return { clock, store, api, watch, outcome: watch(api.run(() => 'sent', { maxWait: 0 })) };
    }

    test.each([[[13_000, 500]], [[2000, 300]], [[740, 480]]])(
      'is not taken for dead after stalls of %j ms',
      async (stallsMs) => {
        const { clock, outcome } = askIt();
        await clock.advance(1);
        for (const stallMs of stallsMs) {
          clock.stall(stallMs);
          await clock.advance(0);
        }
        await clock.advance('1s');
        expect(outcome.value).toBe('sent');
      },
    );

    test('nor by code that uses the limiter for seconds without yielding', async () => {
      const { clock, api, watch, outcome } = askIt();
      await clock.advance(1);
      for (; clock.now() < 2000; clock.stall(20)) watch(api.resume());
      await clock.advance('1s');
      expect(outcome.value).toBe('sent');
    });

    test.each([
      ['silent', { tripMs: 60_000 }, 200, 2500],
      ['down', { down: true }, 2000, 14_000],
    ])('is still given up when it is %s, and the stalls never end', async (_, fault, stallMs, byMs) => {
      const { clock, store, outcome } = askIt();
      Object.assign(store, fault);
      for (; clock.now() < byMs; clock.stall(stallMs)) await clock.advance(0);
      expect(outcome.error?.name).toBe('StoreUnavailable');
    });
  });
});

describe('leases', () => {
  /** A view of `clock` whose timers stop for good once `frozen` is set. */
  function freezable(clock) {
    const view = {
      now: () => clock.now(),
      after: (ms, wake) => clock.after(ms, () => view.frozen || wake()),
    };
    return view;
  }

  test('a slot is kept while its holder renews it, and freed 10 s after it last did', async () => {
    const { clock, limiter, submit } = setUp();
    const view = freezable(clock);
    await limiter({ limits: '1 concurrent', clock: view }).acquire();
    const times = submit(limiter({ limits: '1 concurrent' }), 1);
    await clock.advance('1min');
    expect(times).toEqual([]);
    view.frozen = true;
    await clock.advance('1min');
    expect(times[0]).toBeGreaterThanOrEqual(69_000);
    expect(times[0]).toBeLessThanOrEqual(70_100);
  });

  test('a process that was frozen past its lease asks again before it sends', async () => {
    const { clock, limiter } = setUp();
    const api = limiter({ limits: '2/s' });
    const other = limiter({ limits: '2/s' });
    const sent = [];
    api.run(() => {
      clock.stall('20s');
      other.pause('5s');
      // Its end would make the process look at the record anyway.
      return new Promise(() => {});
    });
    api.run(() => sent.push(clock.now()));
    await clock.advance('1min');
    expect(sent).toEqual([25_000]);
  });
});
