// Each canary breaks one promise from the outside, to show that the check for it can fail.
// It is a function from the real library to one that is broken.

const withOptions = (change) => (library) => ({
  ...library,
  createLimiter: (options) => library.createLimiter({ ...options, ...change(options) }),
});

/** Multiplies the numbers in the limits that `pattern` matches. */
const scaled = (pattern, factor) =>
  withOptions(({ limits }) => ({
    limits: limits.map((text) => text.replace(pattern, (n) => Math.ceil(n * factor))),
  }));

/** Gives the limiter a view of its simulated store in which `members` are replaced. */
const withStore = (members) =>
  withOptions(({ store }) => {
    if (store.inMemory) return {};
    const open = (id, codec) => store.open(id, codec);
    const { location, latencyMs, presence, onExit } = store;
    return { store: { location, latencyMs, presence, onExit, open, ...members(store) } };
  });

/** Edits each record that another process wrote, as it is read. */
const misreading = (edit) =>
  withStore((store) => ({
    open(id, codec) {
      const decode = (text) => {
        const record = codec.decode(text);
        if (record) edit(record);
        return record;
      };
      return store.open(id, { ...codec, decode });
    },
  }));

const withRun = (change) => (library) => ({
  ...library,
  createLimiter(options) {
    const limiter = library.createLimiter(options);
    return { ...limiter, run: (work, given) => change(limiter, work, given, options) };
  },
});

/** `[what is broken, the check that must catch it, canary, which scenarios are worth running]` */
export const CANARIES = [
  ['windows are 2% short', 'window', scaled(/\d+(?=ms$)/, 0.98)],
  ['no margin is kept', 'window', withOptions(() => ({ margin: 0 }))],
  ['buckets are too deep', 'bucket', scaled(/(?<=burst )\d+/, 1.2)],
  ['there is a slot too many', 'slots', scaled(/\d+(?= concurrent)/, 1.2)],
  [
    'the living are taken for dead',
    'slots',
    withStore(({ presence }) => ({ presence: presence && { ...presence, isDead: async () => true } })),
  ],
  ["others' pauses are not read", 'pause', misreading((record) => delete record.pauses)],
  [
    "others' news of the server's budget is not read",
    'server budget',
    misreading((record) => delete record.allowances),
    ({ server }) => server.budget?.limit === 1,
  ],
  [
    'the retry budget is not shared',
    'retry budget',
    misreading((record) => Object.assign(record.budget, { balance: 100 })),
    ({ server }) => server.episodes[0]?.toMs === Infinity,
  ],
  [
    'there is a retry too many',
    'retries',
    withOptions(({ retry }) => ({ retry: { ...retry, retries: retry.retries + 1 } })),
  ],
  ['retries come too soon', 'retries', withOptions(({ retry }) => ({ retry: { ...retry, base: 1 } }))],
  [
    'signals are ignored',
    'abort',
    withRun((limiter, work, given) => limiter.run(work, { ...given, signal: undefined })),
  ],
  [
    'maxWait is ignored',
    'maxWait',
    withRun((limiter, work, given) => limiter.run(work, { ...given, maxWait: undefined })),
  ],
  [
    'calls are refused for nothing',
    'errors',
    withRun((limiter, work, given) => limiter.run(work, { ...given, maxWait: 0 })),
  ],
  ['windows are a quarter too long', 'quota used', scaled(/\d+(?=ms$)/, 1.25)],
  ['windows are far too long', 'idle', scaled(/\d+(?=ms$)/, 5)],
  [
    'the line is not read',
    'turns',
    misreading((record) => {
      for (const member of record.members) member.place = undefined;
    }),
  ],
  [
    'the dead are taken for living',
    'finish',
    withStore(({ presence }) => ({ presence: presence && { ...presence, isDead: async () => false } })),
    ({ crashChance, processes }) => crashChance > 0 && processes[0].limits.at(-1)?.text === '1 concurrent',
  ],
  [
    'a timer is left',
    'leftovers',
    withRun((limiter, work, given, { clock }) => {
      clock.after(1e9, () => {});
      return limiter.run(work, given);
    }),
  ],
  [
    'abort listeners are left',
    'leftovers',
    withRun((limiter, work, given) => {
      given.signal?.addEventListener('abort', () => {});
      return limiter.run(work, given);
    }),
  ],
  [
    'timers fire at once',
    'spin',
    withOptions(({ clock }) => ({ clock: { ...clock, after: (_ms, wake) => clock.after(0, wake) } })),
  ],
];
