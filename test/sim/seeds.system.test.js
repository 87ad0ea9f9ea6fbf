import { expect, test } from 'vitest';
import { paceline } from './library.js';
import { describe, simulate } from './simulate.js';

// The seeds for which `npm test` has no time.

test.each([51, 101, 151, 201, 251, 301, 351])(
  'the promises hold in simulation, for 50 seeds from %i',
  async (from) => {
    for (let seed = from; seed < from + 50; seed++) {
      const [violation] = (await simulate(paceline, seed)).violations;
      expect(violation && describe(seed, violation)).toBeUndefined();
    }
  },
);

const RARE_SEEDS = [
  21945, 22095, 28034, 28076, 30256, 32640, 34351, 40746, 42270, 42724, 44113, 48702, 59099, 62410, 62464,
  77834, 82566, 83157, 85836, 91161, 91207, 95956, 96057, 96633,
];

// Each draws a case that only one seed in many thousands does.
test.each(RARE_SEEDS)('the promises hold in simulation, for seed %i', async (seed) => {
  const [violation] = (await simulate(paceline, seed)).violations;
  expect(violation && describe(seed, violation)).toBeUndefined();
});
