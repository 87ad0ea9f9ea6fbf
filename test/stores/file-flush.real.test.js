import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { runScript } from '../support/processes.js';
import { tempDir } from '../support/temp.js';
import { PRELUDE } from './file-storm.js';
import { logsUnder } from './file-support.js';

/** Runs `script`, and returns how the log that it leaves was flushed, if it was. */
async function flushOfLastLog(script, keepMs) {
  const dir = tempDir();
  const spied = `${PRELUDE}
    const files = new Map();
    const { openSync, fdatasyncSync } = fs;
    const { open } = fs.promises;
    fs.openSync = (file, ...rest) => { const fd = openSync(file, ...rest); files.set(fd, file); return fd; };
    fs.fdatasyncSync = (fd) => { fdatasyncSync(fd); console.log('blocking', files.get(fd)); };
    fs.promises.open = async (file, flags) => {
      const handle = await open(file, flags);
      const datasync = handle.datasync.bind(handle);
      return Object.assign(handle, { datasync: () => datasync().then(() => console.log('background', file)) });
    };
    const put = (text) => cell.update(() => ({ record: text, keepMs: ${keepMs} }));
    ${script}`;
  const lines = (await runScript(spied, { input: { dir } })).split('\n');
  const [log] = logsUnder(dir);
  expect(basename(log)).not.toMatch(/^1-/);
  return lines.find((line) => line.endsWith(log))?.split(' ')[0];
}

const DAY_MS = 86_400_000;
// With no exit listener, the last log is the one that replaced a full one.
const FILL_LOGS = `for (let round = 0; round < 3; round++) { put('x'.repeat(2_200_000)); put('small'); }
  process.removeAllListeners('exit');`;

test.for([
  ['a full log is replaced', FILL_LOGS, DAY_MS, 'background'],
  ['the store is closed', 'put(1); put(2); await store.close();', DAY_MS, 'background'],
  ['the process ends', 'put(1); put(2);', DAY_MS, 'blocking'],
  [
    'the process exits straight after closing',
    'put(1); put(2); store.close(); process.exit();',
    DAY_MS,
    'blocking',
  ],
  [
    'the process exits while the log of a closed cell is being flushed',
    'put(1); put(2); cell.close(); put(3); process.exit();',
    DAY_MS,
    'blocking',
  ],
  ['the record expires in a minute', 'put(1); put(2);', 60_000, undefined],
])('how the new log is flushed when %s', async ([, script, keepMs, how]) => {
  expect(await flushOfLastLog(script, keepMs)).toBe(how);
});
