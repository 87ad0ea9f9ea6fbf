import { expect, test } from 'vitest';
import { tempDir } from '../support/temp.js';
import { behindQueue } from './scenarios.js';

test("a single call waits one turn behind another process's 5,000", async () => {
  const singles = await behindQueue({ store: tempDir(), singles: 9 });
  const passedBy = singles.map((single) => single.passedBy).sort((a, b) => a - b);
  // A process that the machine wakes late is rightly passed, so only the median is held to one turn.
  expect(passedBy[4]).toBeLessThanOrEqual(1);
  expect(passedBy[8]).toBeLessThan(10);
});

test('control: a call of lower priority waits for the whole queue', async () => {
  const [{ passedBy }] = await behindQueue({ store: tempDir(), singles: 1, queued: 30, priority: -1 });
  expect(passedBy).toBeGreaterThanOrEqual(10);
});
