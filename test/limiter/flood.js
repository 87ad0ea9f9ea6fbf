// A limit that nobody published, on a manual clock. The tests and the benchmark both run it.

/** Two processes that declare 100/s call, as fast as they may, a server that allows `realLimit()` a second. */
export async function flood({ clock, limiter }, adaptive, realLimit, seconds) {
  const accepted = [];
  const refused = [];
  const server = async () => {
    const ok = !(accepted.at(-realLimit(clock.now())) > clock.now() - 1000);
    (ok ? accepted : refused).push(clock.now());
    await new Promise((resolve) => clock.after(20, resolve));
    if (!ok) throw new Error('429');
  };
  const apis = [1, 2].map(() => limiter({ limits: '100/s', adaptive, onEvent: undefined }));
  const work = async (api) => {
    while (clock.now() < seconds * 1000)
      await api.run(server, { retryIf: () => ({ retryAfter: undefined }) }).catch(() => {});
  };
  for (let i = 0; i < 20; i++) work(apis[i % 2]);
  await clock.advance(seconds * 1000);
  const between = (times, from, to) => times.filter((ms) => ms >= from * 1000 && ms < to * 1000).length;
  return {
    status: await apis[0].status(),
    count: (from, to) => [between(accepted, from, to), between(refused, from, to)],
  };
}
