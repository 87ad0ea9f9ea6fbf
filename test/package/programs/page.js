// Runs in a browser, and posts what happened to the server that it came from.
import { createLimiter, memoryStore } from 'paceline';
import { ManualClock } from 'paceline/testing';
import { tour } from './fetch-tour.js';

async function runWith(options) {
  try {
    return await createLimiter({ limits: '1/s', ...options }).run(() => 'ran');
  } catch (error) {
    return String(error);
  }
}

// A body that is being read must outlive the collector.
setInterval(() => globalThis.gc({ type: 'minor' }), 20);

const report = {
  // An empty base makes every URL relative.
  results: await tour(''),
  named: await runWith({ name: 'api' }),
  inMemory: await runWith({ name: 'api', store: memoryStore() }),
  manual: await runWith({ clock: new ManualClock() }),
};
await fetch('/report', { method: 'POST', body: JSON.stringify(report) });
