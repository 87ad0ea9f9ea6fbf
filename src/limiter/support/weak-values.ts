const FIRST_PRUNE_SIZE = 64;

/** A map that keeps none of its values alive. */
export class WeakValues<K, V extends object> {
  readonly #refs = new Map<K, { deref(): V | undefined }>();
  #pruneSize = FIRST_PRUNE_SIZE;

  get(key: K): V | undefined {
    return this.#refs.get(key)?.deref();
  }

  set(key: K, value: V): void {
    // Older Cloudflare Workers have no WeakRef.
    this.#refs.set(key, globalThis.WeakRef ? new WeakRef(value) : { deref: () => value });
    if (this.#refs.size > this.#pruneSize) this.#pruneSize = 2 * this.values().length + FIRST_PRUNE_SIZE;
  }

  delete(key: K): void {
    this.#refs.delete(key);
  }

  /** The first value that passes `test`. Those before it are deleted, and those after it stay free to be collected. */
  dropUntil(test: (value: V) => boolean): V | undefined {
    for (const [key, ref] of this.#refs) {
      const value = ref.deref();
      if (value && test(value)) return value;
      this.#refs.delete(key);
    }
    return undefined;
  }

  values(): V[] {
    const values: V[] = [];
    for (const [key, ref] of this.#refs) {
      const value = ref.deref();
      if (value) values.push(value);
      else this.#refs.delete(key);
    }
    return values;
  }
}
