// Usage: npm run bench [-- <part or group>…]. Measures, prints, and saves to results.json.
import { availableParallelism, constants, cpus, loadavg, totalmem, type } from 'node:os';
import { GROUPS, loadPart, markdownTable, PARTS, saveResult } from './results.js';

const words = process.argv.length > 2 ? process.argv.slice(2) : ['cost', 'promises', 'workloads'];
const names = words.flatMap((word) => (Object.hasOwn(GROUPS, word) ? GROUPS[word] : word));
const unknown = names.find((name) => !PARTS.includes(name));
if (unknown !== undefined) {
  console.error(`There is no part ${JSON.stringify(unknown)}. Name groups or their parts:`);
  for (const [group, parts] of Object.entries(GROUPS)) console.error(`  ${group}: ${parts.join(' ')}`);
  process.exit(2);
}

const machine =
  `${availableParallelism()} cores of ${cpus()[0].model}, ${Math.round(totalmem() / 2 ** 30)} GiB, ` +
  `${type()} ${process.arch}, Node ${process.versions.node}`;
console.log(machine);
if (loadavg()[0] > 1) console.error(`The load is ${loadavg()[0].toFixed(1)}: figures need a quiet machine.`);

// Through `exit`, which removes the scratch directories and stops Redis.
for (const signal of ['SIGINT', 'SIGTERM'])
  process.once(signal, () => process.exit(128 + constants.signals[signal]));

const verdicts = [];
for (const name of new Set(names)) {
  console.log(`\n## ${name}`);
  const startMs = performance.now();
  try {
    const part = await loadPart(name);
    const figures = await part.measure();
    const tables = part.tables(figures);
    saveResult(name, { machine, date: new Date().toISOString().slice(0, 10), figures });
    for (const table of tables) console.log(`\n${markdownTable(table)}`);
    verdicts.push(...tables.flat().flatMap((row) => row.Result ?? []));
  } catch (error) {
    // The other parts are still worth their minutes.
    console.error(error);
    process.exitCode = 1;
  }
  console.log(`\n(${Math.round((performance.now() - startMs) / 1000)} s)`);
}
console.log(`\n${verdicts.filter((verdict) => verdict === 'met').length} of ${verdicts.length} targets met.`);
