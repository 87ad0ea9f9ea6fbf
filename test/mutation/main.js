// Breaks each rule in turn, in a copy of the checkout, and shows which test notices.
// `npm run mutate -- <words>` runs only the rules whose name has those words.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { MUTATIONS } from './mutations.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const TIME_LIMIT_MS = 120_000;

const words = process.argv.slice(2).join(' ');
const chosen = MUTATIONS.filter(({ rule }) => rule.includes(words));
if (chosen.length === 0) {
  console.error(`No rule has "${words}" in its name. See test/mutation/mutations.js.`);
  process.exit(2);
}

const copy = mkdtempSync(join(tmpdir(), 'paceline-mutate-'));
process.on('exit', () => rmSync(copy, { recursive: true, force: true }));
for (const name of ['src', 'dist', 'test', 'package.json', 'vitest.config.js']) {
  cpSync(join(ROOT, name), join(copy, name), { recursive: true });
}
symlinkSync(join(ROOT, 'node_modules'), join(copy, 'node_modules'), 'junction');

/** Runs test files up to their first failure. A run that hangs or does not load has no `failed` test. */
function runTests(files) {
  const report = join(copy, 'report.json');
  writeFileSync(report, '{"testResults":[]}');
  const vitest = join(ROOT, 'node_modules/vitest/vitest.mjs');
  // Threads, so that ending a run that hangs leaves no process behind.
  const args = [
    vitest,
    'run',
    '--bail=1',
    '--pool=threads',
    '--reporter=json',
    `--outputFile=${report}`,
    ...files,
  ];
  const timeout = TIME_LIMIT_MS * files.length;
  const { status } = spawnSync(process.execPath, args, {
    cwd: copy,
    stdio: 'ignore',
    timeout,
    killSignal: 'SIGKILL',
  });
  const results = JSON.parse(readFileSync(report, 'utf8')).testResults.flatMap(
    (file) => file.assertionResults,
  );
  return { passed: status === 0, failed: results.find((result) => result.status === 'failed')?.title };
}

const baseline = runTests([...new Set(chosen.map(({ tests }) => tests))]);
if (!baseline.passed) {
  console.error(
    `The tests fail with nothing broken (${baseline.failed ?? 'they did not run'}), so they prove nothing.`,
  );
  process.exit(1);
}

let missed = 0;
for (const { rule, file, pattern, replacement, tests } of chosen) {
  const source = readFileSync(join(copy, file), 'utf8');
  writeFileSync(
    join(copy, file),
    source.replace(pattern, () => replacement),
  );
  const { passed, failed } = runTests([tests]);
  writeFileSync(join(copy, file), source);
  if (failed === undefined) missed++;
  const verdict = failed
    ? `by "${failed}"`
    : passed
      ? `${tests} still passes`
      : `${tests} hung or did not load`;
  console.log(`${failed ? 'caught' : 'MISSED'}  ${rule}: ${verdict}`);
}
console.log(`${chosen.length - missed} of ${chosen.length} broken rules were caught.`);
process.exitCode = missed > 0 ? 1 : 0;
