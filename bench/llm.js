// How much of a token limit a batch uses, with and without settling. Run `npm run build` first.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { CALL_TOKENS, LATENCY_MS, LIMIT_TOKENS, PROCESSES, runBatch, WINDOW_MS } from '../test/llm/batch.js';

const WINDOWS = 10;
const endMs = ({ accepted }) => (accepted[0] ?? Infinity) + WINDOWS * WINDOW_MS;

console.log(
  `${PROCESSES} processes on the OpenAI SDK for ${WINDOWS} windows of ${LIMIT_TOKENS} tokens per ${WINDOW_MS} ms.`,
);
console.log(`Each call reserves 460 tokens, costs ${CALL_TOKENS} and is answered after ${LATENCY_MS} ms.`);
for (const charge of ['actual', 'reserved']) {
  const store = mkdtempSync(join(tmpdir(), 'paceline-bench-'));
  try {
    const log = await runBatch({ charge, store, until: (soFar) => performance.now() >= endMs(soFar) });
    const calls = log.accepted.filter((atMs) => atMs < endMs(log)).length;
    const percent = ((100 * calls * CALL_TOKENS) / (WINDOWS * LIMIT_TOKENS)).toFixed(1);
    console.log(`charge: ${charge.padEnd(8)}  ${log.refusals} refusals  ${percent}% of the limit used`);
  } finally {
    rmSync(store, { recursive: true, force: true });
  }
}
