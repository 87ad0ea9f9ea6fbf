import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { MUTATIONS } from './mutations.js';

// `npm run mutate` takes minutes, so this keeps its list from going stale in between.
test.each(MUTATIONS)('the mutation of "$rule" still has one place to break', ({ file, pattern, tests }) => {
  const inCheckout = (path) => new URL(`../../${path}`, import.meta.url);
  expect(readFileSync(inCheckout(file), 'utf8').match(pattern)).toHaveLength(1);
  expect(existsSync(inCheckout(tests))).toBe(true);
});
