import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { MachineClock, RecordClock } from '../../src/stores/file/clock.js';
import { sleep } from '../support/processes.js';
import { tempDir } from '../support/temp.js';
import { increment } from './contract.js';
import { cellIn, FakeMachine, given } from './file-support.js';

const HOUR_MS = 3_600_000;

/** A record written on a machine with an exact uptime. `since(cell)` is the time that `cell` says has passed. */
function written(options) {
  const dir = tempDir();
  const machine = new FakeMachine({ resolutionMs: 0, ...options });
  const start = () => cellIn(dir, undefined, machine);
  const running = start();
  running.update(increment);
  const startMs = given(running).nowMs;
  return { dir, machine, start, running, since: (cell) => given(cell).nowMs - startMs };
}

/** Stamps and the wall clock are in whole milliseconds. */
function expectAbout(actualMs, wantMs) {
  expect(actualMs).toBeGreaterThan(wantMs - 3);
  expect(actualMs).toBeLessThan(wantMs + 1);
}

describe.each([true, false])('with a boot id: %s', (hasBootId) => {
  test.each([HOUR_MS / 2, -HOUR_MS])('a wall-clock step of %i ms changes nothing', (stepMs) => {
    const { machine, start, running, since } = written({ hasBootId });
    machine.run(2000);
    machine.stepWall(stepMs);
    machine.run(8000);
    for (const cell of [running, start()]) expectAbout(since(cell), 10_000);
  });

  test('time asleep counts at once', () => {
    const { machine, start, running, since } = written({ hasBootId });
    machine.sleep(2 * HOUR_MS);
    for (const cell of [running, start()]) expectAbout(since(cell), 2 * HOUR_MS);
  });

  test.each([0, 5 * HOUR_MS])('time across a reboot counts, %i ms after it', (upMs) => {
    const { machine, start, since } = written({ hasBootId });
    machine.reboot(1000);
    machine.run(upMs);
    expectAbout(since(start()), 1000 + upMs);
  });

  test('a step before the last write does not come back at a reboot', () => {
    const { machine, start, running, since } = written({ hasBootId });
    machine.stepWall(HOUR_MS);
    machine.run(10);
    running.update(increment);
    machine.reboot(1000);
    expectAbout(since(start()), 1010);
  });

  test('a machine that boots with its wall clock years behind goes on from the last write', () => {
    const { machine, start, since } = written({ hasBootId });
    machine.reboot(1000);
    machine.stepWall(-1e12);
    const cell = start();
    expectAbout(since(cell), 0);
    machine.run(500);
    cell.update(increment);
    machine.run(500);
    expectAbout(since(start()), 1000);
    machine.stepWall(1e12);
    expectAbout(since(cell), 1000);
  });
});

test('a sleep that a step hides from the wall clock is found within 100 ms', () => {
  const { machine, running, since } = written();
  machine.sleep(HOUR_MS);
  machine.stepWall(-HOUR_MS);
  machine.run(100);
  expectAbout(since(running), HOUR_MS + 100);
});

test('the time runs on when the directory is deleted, and newcomers follow it', () => {
  const { dir, machine, start, running, since } = written();
  machine.stepWall(24 * HOUR_MS);
  rmSync(dir, { recursive: true });
  machine.run(1000);
  running.update(increment);
  for (const cell of [running, start()]) expectAbout(since(cell), 1000);
});

test('containers with different boot ids and uptimes keep pace through thousands of turns', () => {
  const machines = [new FakeMachine(), new FakeMachine()];
  machines[1].reboot(0);
  const clocks = machines.map((machine) => new RecordClock(new MachineClock(machine.sources())));
  const startMs = clocks[0].read().nowMs;
  let stamp = clocks[0].stamp();
  for (let turn = 1; turn <= 20_000; turn++) {
    for (const machine of machines) machine.run(0.37);
    const { nowMs } = clocks[turn % 2].read(stamp);
    expect(Math.abs(nowMs - startMs - machines[0].realMs)).toBeLessThan(12);
    stamp = clocks[turn % 2].stamp();
  }
});

test('under steps and sleeps, every process bounds one true time and none runs backward', () => {
  const moves = fc.array(
    fc.tuple(fc.constantFrom('run', 'sleep', 'stepWall'), fc.integer({ min: -1e7, max: 1e7 }), fc.nat(2)),
    { maxLength: 60 },
  );
  const property = fc.property(fc.constantFrom(0, 10, 1000), moves, (resolutionMs, list) => {
    const machine = new FakeMachine({ resolutionMs });
    const clocks = [];
    const lastMs = [];
    let stamp;
    // If the bounds are honest, one offset from real time lies within all of them.
    let [lowMs, highMs] = [-Infinity, Infinity];
    for (const [move, amount, who] of list) {
      machine.run(101);
      machine[move]({ run: Math.abs(amount) / 997, sleep: 2000 + Math.abs(amount), stepWall: amount }[move]);
      clocks[who] ??= new RecordClock(new MachineClock(machine.sources()));
      const { nowMs, slackMs } = clocks[who].read(stamp);
      stamp = clocks[who].stamp();
      lowMs = Math.max(lowMs, nowMs - machine.realMs);
      highMs = Math.min(highMs, nowMs + slackMs - machine.realMs);
      expect(lowMs).toBeLessThan(highMs + 0.01);
      expect(nowMs).toBeGreaterThanOrEqual(lastMs[who] ?? 0);
      lastMs[who] = nowMs;
    }
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});

test('a coarse uptime gives under 1 ms of slack after a while', () => {
  const machine = new FakeMachine();
  const clock = new RecordClock(new MachineClock(machine.sources()));
  expect(clock.read().slackMs).toBeGreaterThan(9);
  for (let call = 0; call < 40; call++) {
    machine.run(101.3);
    clock.read();
  }
  expect(clock.read().slackMs).toBeLessThan(1);
});

test("the real clock is epoch-like, and a test's fake timers do not move it", async () => {
  const cell = cellIn(tempDir());
  const before = given(cell);
  expect(Math.abs(before.nowMs - Date.now())).toBeLessThan(2000);
  vi.useFakeTimers();
  vi.advanceTimersByTime(HOUR_MS);
  const during = given(cell);
  vi.useRealTimers();
  expect(during.nowMs - before.nowMs).toBeLessThan(HOUR_MS / 2);
  await sleep(20);
  expect(given(cell).nowMs).toBeGreaterThan(during.nowMs);
});
