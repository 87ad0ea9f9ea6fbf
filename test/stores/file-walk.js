// Runs the file store's own code on a disk in memory, as processes whose calls `walk` can interleave.
import { constants } from 'node:fs';
import { onTestFinished, vi } from 'vitest';
import { FileCell } from '../../src/stores/file/cell.js';
import { MachineClock } from '../../src/stores/file/clock.js';
import { forget } from '../../src/stores/file/open-cells.js';
import { sweepSome } from '../../src/stores/file/sweep.js';
import { jsonCodec, write } from './contract.js';
import { FakeMachine } from './file-support.js';
import { walk } from './interleavings.js';
import { callOn, fsOver, MemoryDisk } from './memory-disk.js';

/** The process that is running. */
const current = vi.hoisted(() => ({}));

vi.mock('../../src/stores/file/node.js', async (original) => ({
  ...(await original()),
  fs: () => current.fs,
  // With the time standing still, a writer that was once alone keeps skipping its stat.
  monotonicMs: () => 0,
}));

vi.mock('../../src/stores/unique-id.js', () => ({ uniqueId: () => `${current.who}${current.ids++}` }));

const ROOT = '/state';
// Not the shared record, whose log is longer and so slower to fill.
const SCOPE = 'a'.repeat(32);
const ID = { name: 'api', key: `#${SCOPE}` };
const RECORD = `${ROOT}/quota-api/scope-${SCOPE}`;
const LOG_BYTES = 256 * 1024;

/** Makes a program of `script`, which is given what a process can do. The record is a list of marks. */
function asProgram(who, system, script) {
  return (call) => {
    Object.assign(current, { who, ids: 0, fs: fsOver(call, system), sleep: () => call('sleep') });
    const clock = new MachineClock(new FakeMachine().sources());
    const cell = new FileCell({ root: () => ROOT, clock: () => clock, wrote() {} }, ID, jsonCodec);
    let marks = 0;
    /** Checks that `look` sees each mark once, and all that were acknowledged before it began. */
    const check = (look) => {
      const acknowledged = call('acknowledged');
      const seen = look() ?? [];
      const lost = acknowledged.filter((mark) => !seen.includes(mark));
      if (lost.length > 0) throw new Error(`Lost: ${lost}`);
      if (new Set(seen).size < seen.length) throw new Error(`Doubled: ${seen}`);
    };
    const process = {
      fs: current.fs,
      add(count = 1) {
        for (let round = 0; round < count; round++) {
          const mark = `${who}${marks++}`;
          cell.update((record) => write([...(record ?? []), mark], 60_000));
          call('acknowledge', mark);
        }
      },
      expire: () => cell.update(() => write([], -1000)),
      read: () => check(() => cell.read().record),
      /** An update that writes nothing. */
      look: () =>
        check(() => {
          let seen;
          cell.update((record) => {
            seen = record;
          });
          return seen;
        }),
      close: () => cell.close(),
      sweep: () => sweepSome(ROOT, clock),
    };
    try {
      script(process);
    } finally {
      forget(cell);
    }
  };
}

/** The disk, and the writes that the store has acknowledged. */
class World {
  constructor(system, disk = new MemoryDisk(), acknowledged = []) {
    Object.assign(this, { system, disk, acknowledged });
  }

  copy() {
    return new World(this.system, this.disk.copy(), this.acknowledged);
  }

  fingerprint() {
    return `${this.disk.fingerprint()} ${this.acknowledged}`;
  }

  /** A pause outlasts another's rename, which is a single call into the kernel. */
  canCall(name) {
    return name !== 'sleep' || !this.disk.renaming;
  }

  call(who, name, args) {
    if (name === 'acknowledge') this.acknowledged = [...this.acknowledged, ...args].sort();
    if (name === 'acknowledged') return this.acknowledged;
    if (name === 'acknowledge' || name === 'sleep') return undefined;
    this.disk.caller = who;
    return callOn(this.disk, this.system, name, args);
  }

  run(who, script) {
    asProgram(who, this.system, script)((name, ...args) => this.call(who, name, args));
  }

  /** With all others stopped or killed here, a new process must find every write, and be able to add one. */
  fault() {
    if (this.disk.renaming) return undefined;
    try {
      this.copy().run('new', (process) => [process.read(), process.add(), process.read()]);
      return undefined;
    } catch (error) {
      return error.message;
    }
  }
}

function appendToLog({ fs }, text) {
  const fd = fs.openSync(`${RECORD}/${fs.readdirSync(RECORD)[0]}`, constants.O_APPEND);
  fs.writeSync(fd, text);
  fs.closeSync(fd);
}

const STARTS = {
  'no record': ({ fs }) => fs.mkdirSync(ROOT),
  'a record': (process) => process.add(),
  'an expired record': (process) => process.expire(),
  'a full log'(process) {
    process.add();
    appendToLog(process, `${' '.repeat(LOG_BYTES - 150)}\n`);
    process.add();
  },
  'an unreadable log'({ fs }) {
    for (const dir of [ROOT, `${ROOT}/quota-api`, RECORD]) fs.mkdirSync(dir);
    fs.writeFileSync(`${RECORD}/1-old.log`, 'rubbish');
  },
};

const ROLES = {
  writer: (process) => process.add(),
  // The third write is the first that skips its stat.
  'busy writer': (process) => [process.add(4), process.look()],
  closer: (process) => [process.add(), process.close()],
  sweeper: (process) => process.sweep(),
  reader: (process) => process.read(),
  idler: (process) => process.look(),
  deleter: ({ fs }) => fs.unlinkSync(`${RECORD}/${fs.readdirSync(RECORD)[0]}`),
  'sweeping writer': (process) => [process.look(), process.look(), process.sweep(), process.add()],
};

/** Walks through the interleavings of processes in `roles`, on a disk that holds `start`. */
export function walkStore({ system, start, roles, preemptions }) {
  const { wait } = Atomics;
  const { random } = Math;
  // Not spies, which would keep the arguments of millions of calls.
  Atomics.wait = () => current.sleep();
  Math.random = () => 0;
  vi.setSystemTime(0);
  onTestFinished(() => vi.useRealTimers());
  try {
    const world = new World(system);
    world.run('first', STARTS[start]);
    const programs = roles.map((role, index) => ['abc'[index], asProgram('abc'[index], system, ROLES[role])]);
    return walk(world, Object.fromEntries(programs), preemptions);
  } finally {
    Atomics.wait = wait;
    Math.random = random;
  }
}

export const PAIRS = [
  ['no record', ['closer', 'closer']],
  ['no record', ['writer', 'sweeper']],
  ['a record', ['busy writer', 'closer']],
  ['a record', ['closer', 'closer']],
  ['a record', ['closer', 'reader']],
  ['a full log', ['busy writer', 'writer']],
  ['an expired record', ['busy writer', 'sweeper']],
  ['an expired record', ['sweeping writer', 'closer']],
  ['an unreadable log', ['writer', 'closer']],
];

export const TRIPLES = [
  ['no record', ['writer', 'closer', 'sweeper']],
  ['a record', ['writer', 'closer', 'closer']],
  ['a full log', ['writer', 'closer', 'reader']],
  ['an expired record', ['closer', 'sweeper', 'sweeper']],
  ['an expired record', ['writer', 'closer', 'sweeper']],
];
