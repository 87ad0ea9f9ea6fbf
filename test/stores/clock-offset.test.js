import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ClockOffset } from '../../src/stores/clock-offset.js';

const bounds = (offset, localMs) => [offset.earliest(localMs), offset.latest(localMs)];

test('nothing is known before the first sample', () => {
  expect(bounds(new ClockOffset(0), 5)).toEqual([-Infinity, Infinity]);
});

test('samples tighten the bounds, and a slow one does not loosen them', () => {
  const offset = new ClockOffset(0);
  offset.sample(0, 10, 1005);
  expect(bounds(offset, 10)).toEqual([1005, 1015]);
  offset.sample(20, 22, 1021);
  expect(offset.sample(30, 130, 1100)).toBe(true);
  expect(bounds(offset, 200)).toEqual([1199, 1201]);
});

test('the bounds widen by the drift as a sample ages', () => {
  const offset = new ClockOffset(0.001);
  offset.sample(0, 0, 1000);
  expect(bounds(offset, 2000)).toEqual([2998, 3002]);
});

test.each([3_600_000, -3_600_000])('a step of %i ms replaces the bounds', (stepMs) => {
  const offset = new ClockOffset(0);
  offset.sample(0, 1, 1000);
  expect(offset.sample(10, 14, 1010 + stepMs)).toBe(false);
  expect(bounds(offset, 14)).toEqual([1010 + stepMs, 1014 + stepMs]);
});

test('the bounds always hold a coarse clock that drifts within the allowance', () => {
  const spans = fc.array(fc.tuple(fc.nat(60_000), fc.nat(20), fc.nat(20)), { minLength: 1 });
  const property = fc.property(fc.integer({ min: -99, max: 99 }), spans, (ppm, samples) => {
    const other = (localMs) => 12_345.5 + localMs * (1 + ppm / 1e6);
    const offset = new ClockOffset(1e-4);
    let localMs = 0;
    for (const [idleMs, outMs, backMs] of samples) {
      const beforeMs = localMs + idleMs;
      localMs = beforeMs + outMs + backMs;
      expect(offset.sample(beforeMs, localMs, Math.floor(other(beforeMs + outMs) / 10) * 10, 10)).toBe(true);
      expect(offset.earliest(localMs + idleMs)).toBeLessThanOrEqual(other(localMs + idleMs));
      expect(offset.latest(localMs + idleMs)).toBeGreaterThanOrEqual(other(localMs + idleMs));
    }
  });
  fc.assert(property, { seed: 1 });
});
