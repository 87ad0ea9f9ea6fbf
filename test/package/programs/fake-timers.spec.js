// A user's own test, with no set-up for paceline.
import { createLimiter, wrapFetch } from 'paceline';

const { expect, test, vi } = globalThis;

test('an hourly limit follows fake timers', async () => {
  vi.useFakeTimers();
  const limiter = createLimiter({ limits: '1/h' });
  const call = vi.fn();
  const calls = [1, 2, 3].map(() => limiter.run(call));
  await vi.advanceTimersByTimeAsync(3_599_999);
  expect(call).toHaveBeenCalledTimes(1);
  await vi.advanceTimersByTimeAsync(1);
  expect(call).toHaveBeenCalledTimes(2);
  await vi.runAllTimersAsync();
  await Promise.all(calls);
});

test('the first request of a process is retried on fake timers', async () => {
  vi.useFakeTimers();
  const fetch = vi.fn(async () => new Response('ok'));
  fetch.mockResolvedValueOnce(new Response(null, { status: 429, headers: { 'retry-after': '30' } }));
  const pending = wrapFetch(createLimiter({ limits: '10/s' }), { fetch })('http://localhost/');
  await vi.advanceTimersByTimeAsync(29_999);
  expect(fetch).toHaveBeenCalledTimes(1);
  await vi.runAllTimersAsync();
  expect((await pending).status).toBe(200);
});
