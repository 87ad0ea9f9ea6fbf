import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/processes.js';
import { publicApi } from './declarations.js';
import { ENTRIES } from './project.js';

test('the public API is as in api.txt (npm run api rewrites it)', async () => {
  const files = Object.entries(ENTRIES).map(([entry, { types }]) => [entry, join(ROOT, types)]);
  await expect(publicApi(Object.fromEntries(files))).toMatchFileSnapshot('api.txt');
});
