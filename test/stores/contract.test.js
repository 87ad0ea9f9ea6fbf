import { fileStore } from '../../src/stores/file/index.js';
import { tempDir } from '../support/temp.js';
import { storeContract } from './contract.js';

storeContract('files', () => {
  const dir = tempDir();
  return { connect: () => fileStore({ dir }) };
});
