import fs from 'node:fs';
import { basename } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { MachineClock } from '../../src/stores/file/clock.js';
import { sweepSome } from '../../src/stores/file/sweep.js';
import { filesUnder, tempDir } from '../support/temp.js';
import { write } from './contract.js';
import { cellIn, FakeMachine, given, logsUnder } from './file-support.js';

// Each test stops or kills one process before each of its calls to the file system in turn.

const CALLS = ['lstat', 'fstat', 'open', 'read', 'write', 'readdir', 'mkdir', 'rename', 'unlink', 'rmdir'];
const ID = { name: 'api', key: 'k' };
/** Readers skip this line, and it fills a log. */
const FILLER = `${' '.repeat(256 * 1024)}\n`;

/** Runs `victim` with `meanwhile` before its call number `index`. False if it made fewer calls. */
function interrupt(victim, index, fate, meanwhile) {
  let calls = 0;
  let inMeanwhile = false;
  for (const name of CALLS) {
    const real = fs[`${name}Sync`];
    vi.spyOn(fs, `${name}Sync`).mockImplementation((...args) => {
      if (inMeanwhile) return real(...args);
      if (calls++ === index) {
        inMeanwhile = true;
        meanwhile();
        inMeanwhile = false;
      }
      if (fate === 'killed' && calls > index) throw new Error('killed');
      return real(...args);
    });
  }
  try {
    victim();
  } catch (error) {
    if (fate !== 'killed') throw error;
  } finally {
    vi.restoreAllMocks();
  }
  return calls > index;
}

function scene() {
  const dir = tempDir();
  const machine = new FakeMachine();
  const acknowledged = [];
  const cells = [];
  function start() {
    cells.push(cellIn(dir, ID, machine));
    return cells.at(-1);
  }
  return {
    dir,
    machine,
    acknowledged,
    start,
    /** Windows keeps the name of a deleted log for as long as an idle process has it open. */
    filesLeft() {
      for (const cell of cells) cell.closeLog();
      return filesUnder(dir).filter((file) => file.includes('quota-'));
    },
    fillLog() {
      for (const log of logsUnder(dir)) fs.appendFileSync(log, FILLER);
    },
    sweep: () => sweepSome(dir, new MachineClock(machine.sources())),
    add(who, cell = start()) {
      cell.update((record) => write({ list: [...(record?.list ?? []), who] }, 1000));
      acknowledged.push(who);
    },
  };
}

function addMany(add, cell, prefix, count) {
  for (let round = 0; round < count; round++) add(`${prefix}${round}`, cell);
}

/** Each prepares the directory, and returns what the victim does. */
const VICTIMS = {
  'creates a record':
    ({ add }) =>
    () =>
      add('victim'),
  appends: ({ add }) => {
    add('first');
    return () => add('victim');
  },
  'starts a new log': ({ add, fillLog }) => {
    add('first');
    fillLog();
    return () => add('victim');
  },
  'replaces an unreadable record': ({ add, dir, acknowledged }) => {
    add('lost');
    acknowledged.pop();
    fs.writeFileSync(logsUnder(dir)[0], 'rubbish');
    return () => add('victim');
  },
  'closes its cell': ({ add, start }) => {
    const cell = start();
    addMany(add, cell, 'first', 2);
    return () => cell.close();
  },
  'sweeps an expired record': ({ add, machine, acknowledged, sweep }) => {
    add('expired');
    acknowledged.pop();
    machine.run(2000);
    return sweep;
  },
};

const RIVALS = {
  'writes once': ({ add }) => add('rival'),
  'writes through several logs': ({ add, fillLog, start }) => {
    const cell = start();
    add('rival', cell);
    for (let round = 0; round < 3; round++) {
      fillLog();
      add(`rival${round}`, cell);
    }
  },
  'sweeps and then writes': ({ add, sweep }) => {
    sweep();
    add('rival');
  },
};

test('a write to a log that has been filled starts a new one', () => {
  const it = scene();
  VICTIMS['starts a new log'](it)();
  expect(logsUnder(it.dir).map((log) => basename(log))).toEqual([expect.stringMatching(/^2-/)]);
});

describe.each(Object.keys(VICTIMS))('a process that %s', (victim) => {
  const cases = ['stopped', 'killed'].flatMap((fate) => Object.keys(RIVALS).map((rival) => [fate, rival]));

  test.each(cases)('is %s at any step while another %s, and each update counts once', (fate, rival) => {
    let index = 0;
    for (; ; index++) {
      const it = scene();
      if (!interrupt(VICTIMS[victim](it), index, fate, () => RIVALS[rival](it))) break;
      it.add('last');
      const { list } = given(it.start()).record;
      // An expired record may be kept or not, and a killed process's write may land or not.
      const certain = list.filter(
        (who) => who !== 'expired' && (who !== 'victim' || it.acknowledged.includes(who)),
      );
      expect(certain.sort(), `at step ${index}`).toEqual(it.acknowledged.sort());
      expect(new Set(list).size).toBe(list.length);
      if (fate === 'stopped') expect(it.filesLeft()).toHaveLength(1);
    }
    expect(index).toBeGreaterThan(5);
  });

  test('is stopped at any step while the directory is deleted, and does not unseat the new record', () => {
    for (let index = 0; ; index++) {
      const it = scene();
      const meanwhile = () => {
        fs.rmSync(it.dir, { recursive: true });
        it.add('rival');
      };
      if (!interrupt(VICTIMS[victim](it), index, 'stopped', meanwhile)) break;
      expect(given(it.start()).record.list[0], `at step ${index}`).toBe('rival');
    }
  });
});

test('a writer is stopped at any step while its expired record is swept, and its write is kept', () => {
  for (let index = 0; ; index++) {
    const it = scene();
    it.add('expired');
    it.machine.run(2000);
    if (!interrupt(() => it.add('victim'), index, 'stopped', it.sweep)) break;
    expect(it.start().read().record.list.at(-1), `at step ${index}`).toBe('victim');
  }
});

test('a reader is stopped at any step while logs are replaced, and still finds the record', () => {
  for (let index = 0; ; index++) {
    const it = scene();
    it.add('first');
    const read = () => expect(it.start().read().record.list[0]).toBe('first');
    if (!interrupt(read, index, 'stopped', () => RIVALS['writes through several logs'](it))) break;
  }
});
