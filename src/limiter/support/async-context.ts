interface Storage {
  getStore(): unknown;
  run<T>(value: unknown, run: () => T): T;
}

// It is made on first use, because on Node 20 it slows all of a program's promises once it is on.
let storage: Storage | undefined;

const asyncHooks = () => globalThis.process?.getBuiltinModule?.('node:async_hooks');

/** Turns the async context on. Returns false where the runtime has none, as in a browser. */
export function enableContext(): boolean {
  if (!storage) {
    const hooks = asyncHooks();
    storage = hooks && new hooks.AsyncLocalStorage();
  }
  return storage !== undefined;
}

export function contextValue(): unknown {
  return storage?.getStore();
}

/** Calls `run`, in which and in all that it starts `contextValue` is `value`. */
export function withContextValue<T>(value: unknown, run: () => T): T {
  return storage ? storage.run(value, run) : run();
}

export type InContext = (run: () => void) => void;

export const inAnyContext: InContext = (run) => run();

/** Returns a function that runs its argument in the present context of every `AsyncLocalStorage`. It turns none on. */
export function captureContext(): InContext {
  const Resource = asyncHooks()?.AsyncResource;
  if (!Resource) return inAnyContext;
  const resource = new Resource('paceline');
  return (run) => resource.runInAsyncScope(run);
}
