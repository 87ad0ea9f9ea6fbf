import colors from 'picocolors';

export const ACCEPTED = colors.green('■');
export const REFUSED = colors.red('×');

const seconds = (ms) => `${(ms / 1000).toFixed(1)} s`;

/** A row for each of the server's windows, and a mark for each request in it. */
function timeline(arrivals) {
  const windowEnds = [...new Set(arrivals.map(({ windowEnd }) => windowEnd))];
  return windowEnds.map((end) => {
    const row = arrivals.filter(({ windowEnd }) => windowEnd === end);
    const marks = row.map(({ refused }) => (refused ? REFUSED : ACCEPTED));
    return `${colors.dim(seconds(row[0].atMs - arrivals[0].atMs).padStart(7))}  ${marks.join('')}`;
  });
}

/** What the server saw of one run in which `calls` calls were made. */
export function report(arrivals, { calls, perSecond }) {
  const accepted = arrivals.filter(({ refused }) => !refused);
  const refused = arrivals.length - accepted.length;
  const tookMs = accepted.at(-1).atMs - accepted[0].atMs;
  // The first window's calls need no wait, so they are left out.
  const share = (accepted.length - perSecond) / ((perSecond * tookMs) / 1000);
  const facts = [
    colors.bold((refused ? colors.red : colors.green)(`${refused} refused`)),
    `${Math.round(share * 100)}% of the quota used`,
    `${accepted.length}/${calls} done in ${seconds(tookMs)}`,
  ];
  return [...timeline(arrivals), `  ${facts.join(', ')}`].join('\n');
}
