// Ways to break the library from the outside. Each makes a function from the real library to a broken one.

export const withOptions = (change) => (library) => ({
  ...library,
  createLimiter: (options) => library.createLimiter({ ...options, ...change(options) }),
});

export const withRetry = (given) => withOptions(({ retry }) => ({ retry: { ...retry, ...given } }));

/** Replaces methods of each limiter with those that `change` returns. */
export const withMethods = (change) => (library) => ({
  ...library,
  createLimiter(options) {
    const limiter = library.createLimiter(options);
    return { ...limiter, ...change(limiter, options) };
  },
});

export const scale = (texts, pattern, factor) =>
  texts?.map((text) => text.replace(pattern, (n) => Math.ceil(n * factor)));

/** Multiplies the numbers in the shared limits that `pattern` matches. */
export const scaled = (pattern, factor) => (library) =>
  withMethods((limiter) => ({ setLimits: (limits) => limiter.setLimits(scale(limits, pattern, factor)) }))(
    withOptions(({ limits }) => ({ limits: scale(limits, pattern, factor) }))(library),
  );

export const scaledPerKey = (pattern, factor) =>
  withOptions(({ perKey }) => ({ perKey: scale(perKey, pattern, factor) }));

export const WINDOW = /\d+(?=ms)/;
export const SLOTS = /\d+(?= concurrent)/;

/** Gives the limiter a view of its simulated store in which `members` are replaced. */
export const withStore = (members) =>
  withOptions(({ store }) => {
    if (store.inMemory) return {};
    const open = (id, codec) => store.open(id, codec);
    const { location, latencyMs, presence, onExit } = store;
    const listedKeys = () => store.listedKeys();
    return { store: { location, latencyMs, presence, onExit, open, listedKeys, ...members(store) } };
  });

/** Edits each record that another process wrote, as it is read. */
export const misreading = (edit) =>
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

export const withRun = (change) =>
  withMethods((limiter, options) => ({ run: (work, given) => change(limiter, work, given, options) }));

export const withMap = (change) =>
  withMethods((limiter) => ({ map: (...given) => change(limiter, ...given) }));

export const withJobs = (change) => (library) => ({
  ...library,
  engineOf: (limiter) => ({
    ...library.engineOf(limiter),
    execute: (job, options) => library.engineOf(limiter).execute({ ...job, ...change(job) }, options),
  }),
});

/** A `run` that a call with priority of another limiter has overtaken gets its permit 100 ms late. */
export const lateWhenOvertaken = (library) => {
  const overtakers = [];
  return withRun((limiter, work, given, { clock }) => {
    const before = overtakers.length;
    return limiter.run((permit) => {
      if (given.priority > 0) overtakers.push(limiter);
      if (given.priority > 0 || overtakers.slice(before).every((other) => other === limiter))
        return work(permit);
      return new Promise((resolve) => clock.after(100, resolve)).then(() => work(permit));
    }, given);
  })(library);
};

/** Calls of `run` get their permits in the order in which they were made, whatever their keys. */
export const inOneQueue = withMethods((limiter) => {
  let last = Promise.resolve();
  return {
    run: (work, given) =>
      new Promise((resolve) => {
        last = last.then(
          () =>
            new Promise((next) => {
              const start = (permit) => {
                next();
                return work(permit);
              };
              resolve(limiter.run(start, given).finally(next));
            }),
        );
      }),
  };
});

/** Passes what the server says to a job through `change`, with the number of the attempt. */
export const withAnswers = (change) =>
  withJobs((job) => {
    let count = 0;
    return {
      async attempt(permit) {
        const outcome = await job.attempt(permit);
        return { ...outcome, answer: change(outcome.answer, ++count) };
      },
    };
  });
