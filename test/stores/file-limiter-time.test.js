import { expect, onTestFinished, test } from 'vitest';
import { createLimiter } from '../../src/index.js';
import { ManualClock } from '../../src/testing/index.js';
import { tempDir } from '../support/temp.js';
import { FakeMachine, storeIn } from './file-support.js';

const HOUR_MS = 3_600_000;
const TICK_MS = 10;

/** A process with a limiter on `machine`. Its timers run only while `run` does, as in a real sleep. */
function processOn(machine, dir, limits) {
  const clock = new ManualClock();
  const limiter = createLimiter({ name: 'api', limits, margin: 0, clock, store: storeIn(dir, machine) });
  onTestFinished(() => limiter.close());
  const sentMs = [];
  return {
    limiter,
    sentMs,
    send: () => limiter.run(() => sentMs.push(machine.realMs)),
    async run(ms) {
      await clock.advance(0);
      for (let passedMs = 0; passedMs < ms; passedMs += TICK_MS) {
        machine.run(TICK_MS);
        await clock.advance(TICK_MS);
      }
    },
  };
}

function expectSoonAfter(actualMs, wantMs) {
  expect(actualMs).toBeGreaterThanOrEqual(wantMs);
  expect(actualMs).toBeLessThanOrEqual(wantMs + 50);
}

test.each([HOUR_MS, -HOUR_MS])('a wall-clock step of %i ms does not move the next call', async (stepMs) => {
  const machine = new FakeMachine();
  const { send, run, sentMs } = processOn(machine, tempDir(), '1/10s');
  await send();
  void send();
  await run(2000);
  machine.stepWall(stepMs);
  await run(8100);
  expectSoonAfter(sentMs[1], 10_000);
});

test('a pause runs out while the machine sleeps, and the calls behind it are still spaced', async () => {
  const machine = new FakeMachine();
  const { limiter, send, run, sentMs } = processOn(machine, tempDir(), '1/s');
  await limiter.pause('10min');
  for (let call = 0; call < 5; call++) void send();
  await run(3000);
  machine.sleep(2 * HOUR_MS);
  const wokeMs = machine.realMs;
  await run(5000);
  expect(sentMs).toHaveLength(5);
  expect(sentMs[0]).toBeGreaterThanOrEqual(wokeMs);
  expect(sentMs[0]).toBeLessThan(wokeMs + 300);
  for (let call = 1; call < 5; call++) expectSoonAfter(sentMs[call], sentMs[call - 1] + 1000);
});

test('after a reboot with 4 s of a window left and 1 s of downtime, the wait is 3 s', async () => {
  const [machine, dir] = [new FakeMachine(), tempDir()];
  const before = processOn(machine, dir, '1/10s');
  await before.send();
  await before.run(6000);
  machine.reboot(1000);
  const { send, run, sentMs } = processOn(machine, dir, '1/10s');
  void send();
  await run(3100);
  expectSoonAfter(sentMs[0], 10_000);
});
