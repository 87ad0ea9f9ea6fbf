import { expect, onTestFinished, test } from 'vitest';
import { fileStore } from '../../src/index.js';
import { ManualClock } from '../../src/testing/index.js';
import { manualWorld } from '../support/manual.js';
import { tempDir } from '../support/temp.js';

const noop = () => {};

/** Two limiters on a file store, whose own clock stands still: every call follows the last at once. */
function setUp(limits) {
  const store = fileStore({ dir: tempDir() });
  onTestFinished(() => store.close());
  const { clock, limiter } = manualWorld({ clock: new ManualClock(), store });
  const writes = async () =>
    (await store.open({ name: 'api' }, { decode: JSON.parse }).read()).record.revision;
  return { clock, api: limiter({ limits }), other: limiter({ limits }), writes };
}

test('calls that come back to back share writes, and what is left over costs nothing', async () => {
  const { clock, api, other, writes } = setUp('100000/h');
  for (let i = 0; i < 2500; i++) await api.run(noop);
  await clock.advance(0);
  expect(await writes()).toBeLessThan(10);
  expect(await other.status()).toMatchObject({ limits: [{ used: 2500 }], holders: [] });
});

test('spares never take two processes over the limit', async () => {
  const { api, other } = setUp('1000/h');
  let granted = 0;
  for (let i = 0; i < 600; i++) {
    for (const each of [api, other]) await each.run(() => granted++, { maxWait: 0 }).catch(noop);
  }
  expect(granted).toBe(1000);
});

test("a spare that is a millisecond old does not pass another process's pause", async () => {
  const { clock, api, other } = setUp('100000/h');
  for (let i = 0; i < 5; i++) await api.run(noop);
  await other.pause('1h');
  clock.stall(1);
  expect(await api.tryAcquire()).toBeUndefined();
});

test('nor does any spare pass a pause of its own process', async () => {
  const { api } = setUp('100000/h');
  for (let i = 0; i < 5; i++) await api.run(noop);
  await api.pause('1h');
  expect(await api.tryAcquire()).toBeUndefined();
});
