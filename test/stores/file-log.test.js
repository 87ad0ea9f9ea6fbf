import fs from 'node:fs';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { formatLine } from '../../src/stores/file/line.js';
import { Log, newLogText } from '../../src/stores/file/log.js';
import { filesUnder, tempDir } from '../support/temp.js';
import { increment, jsonCodec, write } from './contract.js';
import { cellIn, given, logsUnder, storeIn } from './file-support.js';

afterEach(() => vi.restoreAllMocks());

function counted(count) {
  const dir = tempDir();
  const cell = cellIn(dir);
  for (let round = 0; round < count; round++) cell.update(increment);
  return { dir, cell, log: () => logsUnder(dir)[0] };
}

/** Increments, and returns where the remains went, if it replaced an unreadable record. */
function replace(cell) {
  let setAside;
  cell.update((record, reading) => {
    setAside = reading.setAside;
    return increment(record);
  });
  return setAside;
}

const half = (bytes) => bytes.subarray(0, bytes.length >> 1);

describe.each([
  ['emptied', () => Buffer.alloc(0)],
  ['cut in half', half],
  ['zeroed', (bytes) => Buffer.alloc(bytes.length)],
  ['changed in one character', (bytes) => Buffer.from(String(bytes).replace('"count":20', '"count":10'))],
])('a log that was %s', (_, damage) => {
  test('is set aside by the next writer, and by no other', () => {
    const { dir, cell, log } = counted(20);
    cell.close();
    const remains = damage(fs.readFileSync(log()));
    fs.writeFileSync(log(), remains);
    const [first, second] = [cellIn(dir), cellIn(dir)];
    expect(second.read()).toMatchObject({ record: undefined, setAside: log() });
    expect(given(second).record).toBeUndefined();
    expect(fs.readFileSync(replace(first)).subarray(0, remains.length)).toEqual(remains);
    expect(replace(second)).toBeUndefined();
    expect(first.read().record).toEqual({ count: 2 });
  });
});

test('a running process does not fall back to an older record when its log shrinks', () => {
  const { cell, log } = counted(20);
  fs.writeFileSync(log(), half(fs.readFileSync(log())));
  expect(replace(cell)).toEqual(expect.any(String));
  expect(cell.read().record).toEqual({ count: 1 });
});

test('a process that remembers a zeroed log follows a newcomer that replaces it', () => {
  const { dir, cell, log } = counted(5);
  fs.writeFileSync(log(), Buffer.alloc(fs.statSync(log()).size));
  vi.spyOn(fs, 'renameSync').mockImplementationOnce(() => {
    throw new Error('killed after its seal');
  });
  cellIn(dir).update(increment);
  cell.update(increment);
  expect(cellIn(dir).read().record).toEqual({ count: 2 });
});

test('the remains of a long log hold the record that could not be read', () => {
  const { dir, cell } = counted(1);
  cell.update(() => write({ text: 'x'.repeat(1_500_000) }));
  cell.update(() => write({ text: 'the culprit' }));
  const strict = storeIn(dir).open({ name: 'api' }, { ...jsonCodec, decode: () => undefined });
  const remains = fs.readFileSync(replace(strict));
  expect(remains.includes('the culprit')).toBe(true);
  expect(remains.length).toBeLessThanOrEqual(1024 * 1024);
});

test('only the ten latest remains are kept', () => {
  const { dir, cell, log } = counted(1);
  let last;
  for (let round = 0; round < 15; round++) {
    fs.writeFileSync(log(), '');
    last = replace(cell);
  }
  expect(filesUnder(join(dir, 'set-aside'))).toHaveLength(10);
  expect(fs.existsSync(last)).toBe(true);
});

test('a write torn at any byte leaves the old record, or the new if only its newline is missing', () => {
  const { dir, cell, log } = counted(2);
  const before = fs.statSync(log()).size;
  cell.update(increment);
  const whole = fs.readFileSync(log());
  const file = log();
  for (let size = before; size < whole.length; size++) {
    fs.writeFileSync(file, whole.subarray(0, size));
    const next = cellIn(dir);
    expect(next.read()).toMatchObject({ record: { count: 2 }, setAside: undefined });
    next.update(increment);
    expect(next.read().record.count).toBe(size === whole.length - 1 ? 4 : 3);
  }
});

test('a short write is reported as a full disk, and the next update works', () => {
  const { dir, cell } = counted(2);
  const { writeSync } = fs;
  vi.spyOn(fs, 'writeSync').mockImplementationOnce((fd, text) => writeSync(fd, text.slice(0, 30)));
  expect(() => cell.update((record) => write(Object.assign(record, { count: 99 })))).toThrow(
    expect.objectContaining({
      transient: false,
      message: expect.stringContaining(`${dir}: the disk is full`),
    }),
  );
  cell.update(increment);
  expect(cell.read().record).toEqual({ count: 3 });
});

test('a writer that always loses gives up with a transient error', () => {
  const { dir, cell } = counted(1);
  const rival = cellIn(dir);
  const lose = () => {
    rival.update(increment);
    return write({ count: -1 });
  };
  expect(() => cell.update(lose)).toThrow(
    expect.objectContaining({ name: 'StoreUnavailable', transient: true }),
  );
  expect(given(cell).record).toEqual({ count: 201 });
});

test.each([
  ['deleted', (dir) => fs.rmSync(dir, { recursive: true })],
  ['moved away', (dir) => fs.renameSync(dir, join(tempDir(), 'old'))],
  ['emptied of files', (dir) => filesUnder(dir).map((file) => fs.unlinkSync(file))],
])('the next update notices that the directory was %s', (_, remove) => {
  const { dir, cell } = counted(5);
  const other = cellIn(dir);
  other.update(increment);
  remove(dir);
  expect(given(cell).record).toBeUndefined();
  cell.update(increment);
  other.update(increment);
  expect(given(cell).record).toEqual({ count: 2 });
});

test('a busy writer misses neither a write by another nor a deleted directory', () => {
  const { dir, cell } = counted(1);
  const other = cellIn(dir);
  const busily = () => {
    for (let round = 0; round < 5; round++) cell.update(increment);
  };
  for (let round = 1; round <= 100; round++) {
    busily();
    other.update(increment);
    busily();
    other.update(increment);
    expect(given(cell).record).toEqual({ count: 1 + round * 12 });
  }
  for (let round = 0; round < 20; round++) {
    busily();
    fs.renameSync(join(dir, 'quota-api'), join(dir, `moved${round}`));
    cell.update(increment);
    expect(other.read().record).toEqual({ count: 1 });
  }
});

test('a busy writer does not append after a seal that it saw while reading back its own line', () => {
  vi.spyOn(performance, 'now').mockReturnValue(performance.now());
  const { dir, cell } = counted(3);
  const closer = cellIn(dir);
  const { writeSync, renameSync } = fs;
  let finishClosing;
  vi.spyOn(fs, 'writeSync').mockImplementationOnce((...line) => {
    const written = writeSync(...line);
    closer.update(increment);
    vi.spyOn(fs, 'renameSync').mockImplementationOnce((from, to) => {
      finishClosing = () => fs.existsSync(from) && renameSync(from, to);
      throw new Error('stopped after its seal');
    });
    closer.close();
    return written;
  });
  cell.update(increment);
  cell.update(increment);
  finishClosing();
  expect(cellIn(dir).read().record).toEqual({ count: 6 });
});

test.each(['seal', 'gone'])('no line wins after a winning %s', (kind) => {
  const { log } = counted(1);
  const follower = new Log(log(), 'read');
  const add = (entry) => fs.appendFileSync(log(), formatLine(entry, fs.statSync(log()).size));
  add({ ...follower.entry, kind, id: 'end' });
  follower.refresh();
  add({ ...follower.entry, kind: 'put', id: 'late' });
  follower.refresh();
  const newcomer = new Log(log(), 'read');
  for (const reader of [follower, newcomer]) reader.close();
  expect([follower.entry.id, newcomer.entry.id]).toEqual(['end', 'end']);
});

test('a log is told from a copy in its place, though their ids are equal as doubles', () => {
  const ids = new Map();
  for (const name of ['lstatSync', 'fstatSync']) {
    const stat = fs[name];
    vi.spyOn(fs, name).mockImplementation((target, options) => {
      const stats = stat(target, options);
      if (!stats) return stats;
      const inode = String(stats.ino);
      if (!ids.has(inode)) ids.set(inode, 2n ** 62n + BigInt(ids.size));
      return Object.assign(stats, { ino: options?.bigint ? ids.get(inode) : Number(ids.get(inode)) });
    });
  }
  const { dir, cell, log } = counted(2);
  const [file, original] = [log(), join(tempDir(), 'original')];
  fs.renameSync(file, original);
  fs.copyFileSync(original, file);
  cell.update(increment);
  expect(cellIn(dir).read().record).toEqual({ count: 3 });
});

test.each(['EPERM', 'EBUSY'])('renames that are refused for a moment with %s lose nothing', (code) => {
  const { renameSync } = fs;
  let renames = 0;
  vi.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
    if (++renames % 3 !== 0) throw Object.assign(new Error('in use'), { code, syscall: 'rename' });
    renameSync(from, to);
  });
  const { dir, cell } = counted(2);
  cell.close();
  cell.update(increment);
  expect(cellIn(dir).read().record).toEqual({ count: 3 });
});

test.each([
  ["a key's", { name: 'api', key: 'k' }, 10_000, 300_000],
  ['the shared', { name: 'api' }, 30_000, 2_100_000],
])('%s log stays small, and a reader that is far behind decodes one record', (_, id, writes, mostBytes) => {
  const dir = tempDir();
  const cell = cellIn(dir, id);
  const decode = vi.fn(jsonCodec.decode);
  const reader = storeIn(dir).open(id, { ...jsonCodec, decode });
  let written = 0;
  for (const [index, count] of [2, 500, writes].entries()) {
    for (; written < count; written++) cell.update(increment);
    expect(given(reader).record).toEqual({ count });
    expect(decode).toHaveBeenCalledTimes(index + 1);
  }
  expect(filesUnder(dir).map((file) => fs.statSync(file).size < mostBytes)).toEqual([true]);
  expect(basename(logsUnder(dir)[0])).not.toMatch(/^1-/);
});

test('a log of a newer format is refused by name, and left alone', () => {
  const { dir, log } = counted(1);
  fs.writeFileSync(log(), 'paceline log 2 api\nanything');
  expect(() => cellIn(dir).update(increment)).toThrow(/format 2, from a newer paceline/);
  expect(fs.readFileSync(log(), 'utf8')).toBe('paceline log 2 api\nanything');
});

test('whatever stale, torn and foreign lines a log holds, its readers agree with a model', () => {
  const file = join(tempDir(), 'log');
  const stamp = { bootId: 'b', baseMs: 0, skewMs: 0, atMs: 0 };
  const entry = (index, length) => ({
    kind: 'put',
    id: `e${index}`,
    stamp,
    untilMs: 0,
    text: 'x'.repeat(length),
  });
  const step = fc.record({
    kind: fc.constantFrom('whole', 'whole', 'whole', 'torn', 'rubbish'),
    stale: fc.nat(3),
    length: fc.constantFrom(0, 10, 1500, 9000),
    cut: fc.nat(),
    rubbish: fc.uint8Array({ maxLength: 200 }),
    follow: fc.boolean(),
  });
  const property = fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
    let text = newLogText('api', entry(0, 0));
    fs.writeFileSync(file, text);
    const follower = new Log(file, 'read');
    // What a writer would have read after each step. It wins if the winner is still the same.
    const views = [{ seen: text.length, winner: 'e0' }];
    for (const { kind, stale, length, cut, rubbish, follow } of steps) {
      const view = views.at(-1 - stale) ?? views[0];
      const next = entry(views.length, length);
      const line = formatLine(next, view.seen);
      const added = {
        whole: line,
        torn: line.slice(0, cut % (line.length - 1)),
        rubbish: `\0${Buffer.from(rubbish).toString('latin1')}`,
      }[kind];
      fs.appendFileSync(file, added, 'latin1');
      text += added;
      const { winner } = views.at(-1);
      const wins = kind === 'whole' && view.winner === winner;
      views.push({ seen: text.lastIndexOf('\n') + 1, winner: wins ? next.id : winner });
      if (!follow) continue;
      follower.refresh();
      const newcomer = new Log(file, 'read');
      newcomer.close();
      expect([follower.entry.id, newcomer.entry.id]).toEqual([views.at(-1).winner, views.at(-1).winner]);
    }
    follower.close();
  });
  fc.assert(property, { seed: 3, numRuns: 400 });
});
