import { fileStore, memoryStore } from '../../src/index.js';
import { ManualClock } from '../../src/testing/index.js';
import { tempDir } from '../support/temp.js';
import { storeContract } from './contract.js';

storeContract('files', () => {
  const dir = tempDir();
  return { connect: () => fileStore({ dir }) };
});

storeContract(
  'memory',
  () => {
    const clock = new ManualClock();
    const store = memoryStore({ clock });
    return { connect: () => store, advance: (ms) => clock.advance(ms) };
  },
  { inMemory: true },
);
