import { once } from 'node:events';
import fs from 'node:fs';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { describe, expect, onTestFinished, test } from 'vitest';
import { jsonLines, runScript, sleep, startScript } from '../support/processes.js';
import { filesUnder, tempDir } from '../support/temp.js';
import { limiterOf, script } from './file-limiter-support.js';
import { logsUnder } from './file-support.js';

const BLOCK = 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);';

/** Takes permits until one is refused, and says how many it got. */
async function drain(limiter) {
  let count = 0;
  for (let permit = await limiter.tryAcquire(); permit; permit = await limiter.tryAcquire()) {
    permit.release();
    count++;
  }
  return count;
}

describe('exiting', () => {
  test('a process that has made its call exits by itself', async () => {
    const body = `await limiter.run(() => {});
      const doneMs = performance.now();
      process.on('exit', () => console.log(String(performance.now() - doneMs)));`;
    expect(Number(await runScript(script({ store: tempDir(), limits: '1/h' }, body)))).toBeLessThan(1000);
  });

  test('a process whose calls wait does not exit early', async () => {
    const body = "for (const name of 'abc') limiter.run(() => console.log(name));";
    expect(await runScript(script({ store: tempDir(), limits: '1/300ms' }, body))).toBe('a\nb\nc\n');
  });

  test('process.exit() frees the slot, leaves the line, and has the call counted', async () => {
    const options = { store: tempDir(), limits: ['1 concurrent', '3/h'] };
    const body = 'await limiter.acquire(); limiter.acquire(); setTimeout(() => process.exit(), 50);';
    await runScript(script(options, body));
    expect(fs.readdirSync(join(options.store, 'holders'))).toEqual(['departed']);
    const limiter = limiterOf(options);
    expect(await limiter.status()).toMatchObject({ holders: [], waiters: [] });
    expect(await drain(limiter)).toBe(2);
  });
});

describe('holders', () => {
  const HOLD_BOTH = 'await limiter.acquire(); await limiter.acquire();';

  async function expectSlotAfter(options, end) {
    const limiter = limiterOf(options);
    expect(await limiter.tryAcquire()).toBeUndefined();
    const granted = limiter.acquire({ maxWait: '20s' }).then(() => performance.now());
    await sleep(400);
    const endMs = performance.now();
    await end();
    expect(await granted).toBeGreaterThan(endMs);
    expect((await granted) - endMs).toBeLessThan(1000);
  }

  test('a killed process frees its slots within 1 s', async () => {
    const options = { store: tempDir(), limits: '2 concurrent' };
    const child = startScript(script(options, `${HOLD_BOTH} console.log('held'); ${BLOCK}`));
    await child.line();
    await expectSlotAfter(options, () => child.kill());
  });

  test('a terminated worker frees its slots within 1 s', async () => {
    const options = { store: tempDir(), limits: '2 concurrent' };
    const body = `${HOLD_BOTH} (await import('node:worker_threads')).parentPort.postMessage('held'); ${BLOCK}`;
    const worker = new Worker(new URL(`data:text/javascript,${encodeURIComponent(script(options, body))}`));
    onTestFinished(() => worker.terminate());
    await once(worker, 'message');
    await expectSlotAfter(options, () => worker.terminate());
  });

  test('a live holder keeps its slot though its event loop is blocked for longer than a lease', async () => {
    const options = { store: tempDir(), limits: '1 concurrent' };
    const child = startScript(script(options, `await limiter.acquire(); console.log('held'); ${BLOCK}`));
    await child.line();
    await expect(limiterOf(options).acquire({ maxWait: '11s' })).rejects.toMatchObject({
      reason: 'concurrency',
    });
  });
});

describe('a lost or damaged record', () => {
  const COUNTER = `for await (const line of (await import('node:readline')).createInterface({ input: process.stdin })) {
    let count = 0;
    for (let permit; count < Number(line) && (permit = await limiter.tryAcquire()); count++) permit.release();
    await limiter.status();
    console.log(String(count));
  }`;

  test.each(['idle', 'busy'])(
    'a deleted directory forgets nothing, with the %s process back first',
    async (first) => {
      const options = { store: tempDir(), limits: '100/min' };
      const children = {
        idle: startScript(script(options, COUNTER)),
        busy: startScript(script(options, COUNTER)),
      };
      const take = (who, count) => {
        children[who].send(count);
        return children[who].json();
      };
      expect([await take('idle', 1), await take('busy', 200)]).toEqual([1, 99]);
      fs.rmSync(options.store, { recursive: true });
      expect([await take(first, 200), await take(first === 'idle' ? 'busy' : 'idle', 200)]).toEqual([0, 0]);
      await sleep(1200);
      expect(await drain(limiterOf(options))).toBe(0);
    },
  );

  test.each([
    ['an empty file', () => ''],
    ['half of it', (bytes) => bytes.subarray(0, bytes.length >> 1)],
    ['zeros', (bytes) => Buffer.alloc(bytes.length)],
  ])('%s gives one warning, a grant after a second, and then the limit holds', async (_, damage) => {
    const options = { store: tempDir(), limits: '5/10s' };
    await runScript(script(options, 'for (let call = 0; call < 5; call++) await limiter.run(() => {});'));
    const [log] = logsUnder(options.store);
    fs.writeFileSync(log, damage(fs.readFileSync(log)));
    const limiter = limiterOf(options);
    const startMs = performance.now();
    await limiter.run(() => {}, { maxWait: '2s' });
    expect(performance.now() - startMs).toBeGreaterThanOrEqual(1000);
    expect(await drain(limiter)).toBe(4);
    expect(limiter.warnings).toEqual(['record-unreadable']);
  });
});

test('an unwritable directory fails the call with its path, and the call is not made', async () => {
  const store = tempDir();
  fs.chmodSync(store, 0o555);
  // Modes do not bind root, so it becomes nobody first.
  const body = `if (process.getuid() === 0) process.setuid(65534);
    await limiter.run(() => console.log('"called"')).catch(({ name, message }) => console.log(JSON.stringify({ name, message })));`;
  expect(jsonLines(await runScript(script({ store, limits: '1/s' }, body)))).toEqual([
    { name: 'StoreUnavailable', message: expect.stringContaining(`${store}: permission was denied`) },
  ]);
});

test('an API key used as `key` appears nowhere on disk', async () => {
  const [store, key] = [tempDir(), 'sk-not-a-real-key-0123456789'];
  const limiter = limiterOf({ store, limits: '10/s', perKey: ['1/h', '1 concurrent'] });
  await limiter.acquire({ key });
  await limiter.pause('1min', { key });
  const files = filesUnder(store).filter((file) => fs.statSync(file).isFile());
  const everything = files.map((file) => file + fs.readFileSync(file, 'latin1')).join();
  expect(files).toHaveLength(2);
  expect(everything).toContain('1 concurrent');
  expect(everything).not.toContain('not-a-real-key');
});
