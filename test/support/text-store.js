import { StoreUnavailable } from '../../src/index.js';

/**
 * A store of one record, kept as text on a manual clock, for tests that damage it or cut it off.
 * `mode` is `up`, `silent` (no answer ever), `down` (fails), or `lose-reply` (the next write lands, then fails).
 */
export function textStore(clock) {
  const store = {
    location: 'the test store',
    text: undefined,
    mode: 'up',
    offsetMs: 0,
    edit(change) {
      const record = JSON.parse(store.text);
      change(record);
      store.text = JSON.stringify(record);
    },
    open(_id, codec) {
      const read = () => {
        const record = store.text === undefined ? undefined : codec.decode(store.text);
        const setAside = store.text !== undefined && !record ? 'aside' : undefined;
        return { record, setAside, nowMs: clock.now() + store.offsetMs, slackMs: 0 };
      };
      const cutOff = () => new StoreUnavailable('The connection broke.', { transient: true });
      async function update(change) {
        if (store.mode === 'silent') await new Promise(() => {});
        if (store.mode === 'down') throw cutOff();
        const reading = read();
        const write = change(reading.record, reading);
        if (write) store.text = codec.encode(write.record);
        if (write && store.mode === 'lose-reply') {
          store.mode = 'up';
          throw cutOff();
        }
      }
      return { read, update, watch: () => () => {}, close() {} };
    },
  };
  return store;
}
