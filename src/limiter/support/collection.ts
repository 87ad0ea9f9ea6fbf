// Tells of objects that have been collected. A registry holds what it is given strongly, so here it gets only weak
// references. There is one for the thread, because V8 stops all finalizers if a registry is collected with one pending.
type Callback = () => void;

let registry: FinalizationRegistry<WeakRef<Callback>> | undefined;
const callbacksByOwner = new WeakMap<object, Set<Callback>>();

// Not inside `onCollected`, where it would keep the variables of the first call for good.
const finalize = (ref: WeakRef<Callback>): void => ref.deref()?.();

/**
 * Calls `callback` once `target` has been collected, if `owner` has not. Returns a function that cancels this.
 * Until that is called, `owner` keeps `callback` alive.
 */
export function onCollected(target: object, owner: object, callback: Callback): (() => void) | undefined {
  // Older Cloudflare Workers have neither.
  if (!globalThis.FinalizationRegistry || !globalThis.WeakRef) return undefined;
  registry ??= new FinalizationRegistry(finalize);
  const callbacks = callbacksByOwner.get(owner) ?? new Set();
  callbacksByOwner.set(owner, callbacks.add(callback));
  registry.register(target, new WeakRef(callback), callback);
  return () => {
    callbacks.delete(callback);
    registry?.unregister(callback);
  };
}
