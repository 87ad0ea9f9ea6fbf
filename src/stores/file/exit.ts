import { attempt } from './disk.js';

// Limiters write what is pending first, and only then do the files and sockets that they used go.
const hooks = { flush: new Set<() => void>(), close: new Set<() => void>() };

function runHooks(): void {
  // One that fails must not stop the others, or change the exit code.
  for (const phase of [hooks.flush, hooks.close]) for (const hook of phase) attempt(hook);
}

const isEmpty = (): boolean => hooks.flush.size + hooks.close.size === 0;

/** Calls `hook` as this thread exits. Returns a function that cancels it. */
export function onExit(phase: keyof typeof hooks, hook: () => void): () => void {
  const own = (): void => hook();
  if (isEmpty()) process.on('exit', runHooks);
  hooks[phase].add(own);
  return () => {
    if (hooks[phase].delete(own) && isEmpty()) process.off('exit', runHooks);
  };
}
