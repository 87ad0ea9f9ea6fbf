// Usage: npm run bench:report. Draws the chart, and fills the marked places of the page, from results.json.
import { readFileSync, writeFileSync } from 'node:fs';
import { drawChart } from './chart.js';
import { isOurs } from './contestants.js';
import { SCENES, standings } from './parts/accuracy.js';
import { loadPart, markdownTable, PARTS, readResults } from './results.js';
import { percent, pick, times } from './tools.js';

const PAGE = new URL('../docs/performance.md', import.meta.url);
const CHART = new URL('../docs/performance.svg', import.meta.url);
const PEERS = ['bottleneck', 'p-throttle', 'p-queue', 'limiter', 'rate-limiter-flexible'];

function describeMachines(results) {
  const runs = new Set(
    Object.values(results).map(({ machine, date }) => `Measured on ${date}, on ${machine}.`),
  );
  const { packages } = JSON.parse(readFileSync(new URL('../package-lock.json', import.meta.url), 'utf8'));
  const versions = PEERS.map((peer) => `${peer} ${packages[`node_modules/${peer}`].version}`);
  return [...runs, `The peers are ${versions.join(', ')}.`].join('\n');
}

/** Peers that make more calls a second than `ours`, in the same conditions. */
function fasterThan(ours, rows) {
  return rows
    .filter(({ contestant }) => contestant === ours)
    .flatMap(({ callers, noop, perSecond }) =>
      rows
        .filter((row) => !isOurs(row.contestant) && row.callers === callers && row.noop === noop)
        .filter((row) => row.perSecond > perSecond)
        .map((row) => [
          row.contestant,
          `${times(row.perSecond / perSecond)} the calls/s of ${ours}: ${callers} at once, ${noop}`,
        ]),
    );
}

/** Peers that used more of the quota than paceline at its best, and were not refused. */
function fullerThanOurs(rows, scene) {
  const heats = standings(rows, scene).flatMap(({ exact, withMargin }) => [exact, withMargin ?? []].flat());
  const best = Math.max(...heats.filter((heat) => isOurs(heat.contestant)).map((heat) => heat.share));
  return heats
    .filter((heat) => heat.refused === 0 && heat.share > best)
    .map((heat) => [
      heat.contestant,
      `${scene}, at ${heat.limit}/${heat.windowMs}ms: no refusal, and ${percent(heat.share)} used against ${percent(best)}`,
    ]);
}

function listPeerWins({ accuracy, memory, stores, waiters, hosts }) {
  const queueing = (contestant) => {
    const { queueMs, drainMs } = pick(waiters.figures, { contestant, count: 1e6 });
    return queueMs + drainMs;
  };
  const quicker = (peer, ratio, job) => (ratio > 1 ? [[peer, `${times(ratio)} as fast ${job}`]] : []);
  const wins = [
    ...Object.keys(SCENES).flatMap((scene) => fullerThanOurs(accuracy.figures, scene)),
    ...fasterThan('paceline, memory', memory.figures),
    ...fasterThan('paceline, file', stores.figures),
    ...fasterThan('paceline, Redis', stores.figures),
    ...quicker('p-throttle', queueing('paceline') / queueing('p-throttle'), 'with a million waiters'),
    ...quicker('p-queue', hosts.figures.memory.ms / hosts.figures.peer.ms, 'over 50,000 hosts'),
    ...quicker(
      'p-queue',
      hosts.figures.twice[0].ms / hosts.figures.twice[1].ms,
      'over 50,000 hosts with two calls each, though with short gaps',
    ),
  ];
  if (wins.length === 0) return 'No peer came first in this run.';
  return markdownTable(wins.map(([peer, how]) => ({ Peer: peer, 'Wins by': how })));
}

const results = readResults();
const missing = PARTS.filter((name) => !results[name]);
if (missing.length > 0) {
  console.error(`Some parts have no results. Run: npm run bench -- ${missing.join(' ')}`);
  process.exit(1);
}

const places = {
  chart: '![Quota used, refusals and calls per second, for paceline and its peers](performance.svg)',
  machine: describeMachines(results),
  wins: listPeerWins(results),
};
for (const name of PARTS)
  places[name] = (await loadPart(name)).tables(results[name].figures).map(markdownTable).join('\n\n');

let page = readFileSync(PAGE, 'utf8');
for (const [name, content] of Object.entries(places)) {
  const [open, close] = [`<!-- bench:${name} -->`, `<!-- /bench:${name} -->`];
  const [from, to] = [page.indexOf(open), page.indexOf(close)];
  if (from < 0 || to < from) throw new Error(`docs/performance.md needs the lines ${open} and ${close}.`);
  page = `${page.slice(0, from)}${open}\n\n${content}\n\n${page.slice(to)}`;
}
writeFileSync(CHART, drawChart(results));
writeFileSync(PAGE, page);
console.log('Wrote docs/performance.md and docs/performance.svg.');
