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
