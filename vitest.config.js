import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          name: 'unit',
          include: ['test/**/*.test.js'],
          exclude: ['**/*.real.test.js'],
          testTimeout: 30_000,
        },
      },
      {
        // Real processes and real time: one file at a time, so that they do not starve each other.
        test: {
          name: 'real',
          include: ['test/**/*.real.test.js'],
          fileParallelism: false,
          sequence: { groupOrder: 1 },
          testTimeout: 120_000,
          hookTimeout: 120_000,
        },
      },
    ],
  },
});
