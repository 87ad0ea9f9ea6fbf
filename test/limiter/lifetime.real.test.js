import { expect, test } from 'vitest';
import { runScript } from '../support/processes.js';

test('a private limiter lets its process exit once no call waits', async () => {
  const script = `
    import { createLimiter } from 'paceline';
    const api = createLimiter({ limits: ['1/h', '1 concurrent'], perKey: '1/h' });
    await api.acquire({ key: 'x' });
    console.log('sent');`;
  expect(await runScript(script)).toBe('sent\n');
});

test.each(['1/300ms', '1 concurrent'])('calls that wait for %s keep the process alive', async (limits) => {
  const script = `
    import { createLimiter } from 'paceline';
    const api = createLimiter({ limits: input });
    for (const call of [1, 2, 3]) {
      api.acquire().then((permit) => {
        console.log(call);
        setTimeout(() => permit.release(), 20).unref();
      });
    }`;
  expect(await runScript(script, { input: limits })).toBe('1\n2\n3\n');
});

test("calls that have room go under node:test's mock timers, and after them", async () => {
  const script = `
    import { mock } from 'node:test';
    import { createLimiter } from 'paceline';
    const api = createLimiter({ limits: '1000/s' });
    const batch = () => Promise.all([1, 2, 3, 4, 5, 6].map((call) => api.run(async () => call)));
    mock.timers.enable();
    await batch();
    await batch();
    mock.timers.reset();
    console.log((await batch()).length);`;
  expect(await runScript(script)).toBe('6\n');
});

test('a private limiter needs neither the environment nor the uptime, which a sandbox may refuse', async () => {
  const script = `
    import os from 'node:os';
    import { createLimiter } from 'paceline';
    const refuse = () => {
      throw new Error('Not permitted');
    };
    const { env } = process;
    os.uptime = refuse;
    process.env = new Proxy({}, { get: refuse });
    const sent = await createLimiter({ limits: '1/s' }).run(() => 'sent').finally(() => (process.env = env));
    console.log(sent);`;
  expect(await runScript(script)).toBe('sent\n');
});

test("a limiter that was loaded under Jest's fake nextTick works once that is taken away", async () => {
  const script = `
    const { nextTick } = process;
    process.nextTick = Object.assign(() => {}, { clock: {} });
    const { createLimiter } = await import('paceline');
    const api = createLimiter({ limits: '1/50ms' });
    await api.run(async () => {});
    process.nextTick = nextTick;
    await api.run(async () => {});
    await api.close();
    console.log('closed');`;
  expect(await runScript(script)).toBe('closed\n');
});

test('a permit that is never released is done once it has been collected', async () => {
  const script = `
    import { setTimeout as sleep } from 'node:timers/promises';
    import { setFlagsFromString } from 'node:v8';
    import { runInNewContext } from 'node:vm';
    import { createLimiter } from 'paceline';
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const done = [];
    const api = createLimiter({ limits: '9/h', onEvent: ({ tags }) => done.push(tags.permit) });
    const kept = await api.acquire({ tags: { permit: 'kept' } });
    await api.acquire({ tags: { permit: 'dropped' } }).then(() => {});
    for (let tries = 0; tries < 500 && done.length === 0; tries++) await sleep(10).then(() => collect());
    kept.release();
    console.log(done.join());`;
  expect(await runScript(script)).toBe('dropped,kept\n');
});

test('a listener hides no unhandled rejection', async () => {
  const script = `
    import { createLimiter } from 'paceline';
    process.on('unhandledRejection', (error) => console.log(error.message));
    createLimiter({ limits: '9/h', onEvent() {} }).run(() => Promise.reject(new Error('lost')));`;
  expect(await runScript(script)).toBe('lost\n');
});

/** Runs a script that has `collectUntil`, `sleep`, `createLimiter` and an async `storage`. */
const runCollecting = (script) =>
  runScript(`
    import { AsyncLocalStorage } from 'node:async_hooks';
    import { setTimeout as sleep } from 'node:timers/promises';
    import { setFlagsFromString } from 'node:v8';
    import { runInNewContext } from 'node:vm';
    import { createLimiter } from 'paceline';
    setFlagsFromString('--expose-gc');
    const collect = runInNewContext('gc');
    const storage = new AsyncLocalStorage();
    async function collectUntil(isDone) {
      for (let tries = 0; tries < 300 && !isDone(); tries++) await sleep(10).then(() => collect());
    }
    ${script}`);

test.each([
  [
    'is released, and that its async context holds',
    `const context = {};
    context.permit = await storage.run(context, () => shared.acquire());
    context.permit.release();
    return context;`,
  ],
  [
    'is never released, and that its async context holds',
    `const context = {};
    context.permit = await storage.run(context, () => shared.acquire());
    return context;`,
  ],
  [
    'is never released, and that the async context of a dropped limiter holds',
    `const context = {};
    context.permit = await storage.run(context, () => createLimiter({ limits: '9/h', onEvent }).acquire());
    return context;`,
  ],
  [
    'is never released, and that the listener of a dropped limiter holds',
    `const api = createLimiter({ limits: '9/h', onEvent: () => held });
    const held = {};
    held.permit = await api.acquire();
    return held;`,
  ],
])('a permit that %s is collected', async (_name, request) => {
  const script = `
    globalThis.onEvent = () => {};
    const shared = createLimiter({ limits: '1000/h', onEvent });
    async function request() { ${request} }
    const refs = [];
    for (let i = 0; i < 20; i++) refs.push(new WeakRef(await request()));
    const alive = () => refs.filter((ref) => ref.deref()).length;
    // The limiter's timers, and this loop, may keep the first and the last.
    await collectUntil(() => alive() <= 2);
    await shared.close();
    console.log(alive() <= 2);`;
  expect(await runCollecting(script)).toBe('true\n');
});

test('a listener hears of the unreleased permits of limiters that have been collected', async () => {
  const script = `
    let done = 0;
    globalThis.onEvent = ({ type }) => type === 'done' && done++;
    for (let i = 0; i < 20; i++) await createLimiter({ limits: '9/h', onEvent }).acquire().then(() => {});
    await collectUntil(() => done === 20);
    console.log(done);`;
  expect(await runCollecting(script)).toBe('20\n');
});

test("the first listener of a thread is not kept for its unreleased permit's sake", async () => {
  const script = `
    async function request() {
      const onEvent = () => {};
      await createLimiter({ limits: '9/h', onEvent }).acquire();
      return new WeakRef(onEvent);
    }
    const listener = await request();
    await collectUntil(() => !listener.deref());
    console.log(!listener.deref());`;
  expect(await runCollecting(script)).toBe('true\n');
});

test('a loop that never yields keeps none of its released permits', async () => {
  const script = `
    const api = createLimiter({ limits: '1000000000/s', onEvent() {} });
    async function heapAfter(calls) {
      for (let i = 0; i < calls; i++) (await api.acquire()).release();
      collect();
      return process.memoryUsage().heapUsed;
    }
    const before = await heapAfter(2000);
    console.log(String(((await heapAfter(10_000)) - before) / 10_000));`;
  expect(Number(await runCollecting(script))).toBeLessThan(200);
});

test("a permit that is released late is done in its call's async context", async () => {
  const script = `
    const api = createLimiter({ limits: '9/h', onEvent: ({ type }) => console.log(type, storage.getStore()) });
    const permit = await storage.run('caller', () => api.acquire());
    await sleep(10).then(() => collect());
    storage.run('other', () => permit.release());`;
  expect(await runCollecting(script)).toBe('done caller\n');
});
