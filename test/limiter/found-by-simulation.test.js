import { expect, test } from 'vitest';
import { manualWorld } from '../support/manual.js';

test('limiters that wait on one memory store while their calls run do not wake each other for ever', async () => {
  const { clock, store, limiter, sleep } = manualWorld();
  const open = store.open.bind(store);
  let updates = 0;
  store.open = (id) => {
    const cell = open(id);
    const update = cell.update.bind(cell);
    cell.update = (change) => {
      if (++updates > 1000) throw new Error('An endless loop.');
      update(change);
    };
    return cell;
  };
  const pair = [limiter({ limits: '2/s' }), limiter({ limits: '2/s' })];
  const calls = Promise.all([...pair, ...pair].map((each) => each.run(() => sleep(5000))));
  await clock.advance('7s');
  await calls;
  expect(updates).toBeLessThan(50);
});
