import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runScript, start, startScript } from '../support/processes.js';
import { filesUnder, tempDir } from '../support/temp.js';
import { increment } from './contract.js';
import { expectNothingLost, PRELUDE, storm } from './file-storm.js';
import { cellIn } from './file-support.js';

test('a storm of kills, stops, torn writes, closes and exits loses no acknowledged update and grants nothing twice', async () => {
  expectNothingLost(await storm({ kills: 100 }));
});

test('control: writers that do not check who won are caught by the same storm', async () => {
  expect((await storm({ blind: true, kills: 40 })).twice).toBeGreaterThan(0);
});

test('a process stopped inside an update blocks nobody, and then overwrites nothing', async () => {
  const dir = tempDir();
  const cell = cellIn(dir);
  cell.update(increment);
  const script = `${PRELUDE}
    let runs = 0;
    cell.update((record) => {
      if (runs++ > 0) return increment(record);
      fs.writeSync(1, 'inside\\n');
      while (!fs.existsSync(input.dir + '/go'));
      return increment(record);
    });`;
  const child = startScript(script, { input: { dir } });
  await child.line();
  child.kill('SIGSTOP');
  for (let round = 0; round < 30_000; round++) cell.update(increment);
  writeFileSync(join(dir, 'go'), '');
  child.kill('SIGCONT');
  expect(await child.exited).toMatchObject({ code: 0, stderr: '' });
  expect(cell.read().record).toEqual({ count: 30_002 });
});

test('processes that sweep and revive the same records lose no write', async () => {
  const input = { dir: tempDir() };
  // Each record is written to expire at once, and then claimed for good: a sweep must not take the claim.
  const script = `${PRELUDE}
    for (let key = 0; key < 300; key++) {
      const cell = store.open({ name: 'api', key: String(key) }, codec);
      cell.update((record) => (record ? undefined : { record: { count: 0 }, keepMs: 0 }));
      const sweeping = key % 10 === 0 && store.sweep('api');
      await new Promise((resolve) => setTimeout(resolve, 2));
      cell.update(increment);
      await sweeping;
    }`;
  await Promise.all([1, 2, 3, 4].map(() => runScript(script, { input })));
  for (let key = 0; key < 300; key++) {
    expect(cellIn(input.dir, { name: 'api', key: String(key) }).read().record).toEqual({ count: 4 });
  }
});

test('a write that the system really cuts short fails clearly, and leaves the last acknowledged record', async () => {
  const dir = tempDir();
  const script = `const input = ${JSON.stringify({ dir })}; ${PRELUDE}
    let count = 0;
    try {
      for (;; count++) cell.update(increment);
    } catch ({ name, transient, message }) {
      console.log(JSON.stringify({ count, name, transient, message }));
    }`;
  const child = start('sh', [
    '-c',
    'ulimit -f 8; exec "$0" --input-type=module -e "$1"',
    process.execPath,
    script,
  ]);
  const { count, ...error } = await child.json();
  expect(error).toEqual({
    name: 'StoreUnavailable',
    transient: false,
    message: expect.stringContaining(dir),
  });
  await child.exited;
  expect(count).toBeGreaterThan(10);
  expect(cellIn(dir).read().record).toEqual({ count });
  expect(filesUnder(dir)).toHaveLength(1);
});

test('processes whose wall clocks differ by hours read one time, and load no crypto without a key', async () => {
  const input = { dir: tempDir() };
  const script = `${PRELUDE}
    let reading;
    const beforeMs = Number(process.hrtime.bigint()) / 1e6;
    cell.update((record, { nowMs, slackMs }) => {
      reading = { lowMs: nowMs - Number(process.hrtime.bigint()) / 1e6, highMs: nowMs + slackMs - beforeMs };
      return increment(record);
    });
    const cryptoLoads = loads.filter((name) => name.includes('crypto')).length;
    console.log(JSON.stringify({ ...reading, cryptoLoads }));`;
  const spy = `const loads = []; const { getBuiltinModule } = process;
    process.getBuiltinModule = (name) => (loads.push(name), getBuiltinModule(name));`;
  const shifted = (ms) => `${spy} const { now } = Date; Date.now = () => now() + ${ms}; ${script}`;
  const readings = [];
  for (const ms of [0, 3_600_000, -3_600_000])
    readings.push(JSON.parse(await runScript(shifted(ms), { input })));
  const lowMs = Math.max(...readings.map((reading) => reading.lowMs));
  expect(lowMs).toBeLessThanOrEqual(Math.min(...readings.map((reading) => reading.highMs)));
  expect(readings.map((reading) => reading.cryptoLoads)).toEqual([0, 0, 0]);
});
