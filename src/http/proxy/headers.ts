export type HeaderPairs = [name: string, value: string][];

const HOP_BY_HOP = [
  ...['connection', 'keep-alive', 'proxy-connection', 'proxy-authenticate', 'proxy-authorization'],
  ...['te', 'trailer', 'transfer-encoding', 'upgrade'],
];

/** The headers meant for the far end, with their order, case and repeats kept. */
export function endToEnd(
  message: { rawHeaders: string[]; headers: { connection?: string | undefined } },
  alsoDrop: readonly string[],
): HeaderPairs {
  const named = message.headers.connection?.split(',').map((name) => name.trim().toLowerCase()) ?? [];
  const dropped = [...HOP_BY_HOP, ...named, ...alsoDrop];
  const pairs: HeaderPairs = [];
  for (let i = 0; i < message.rawHeaders.length; i += 2) {
    const [name = '', value = ''] = message.rawHeaders.slice(i, i + 2);
    if (!dropped.includes(name.toLowerCase())) pairs.push([name, value]);
  }
  return pairs;
}

/** Rewrites the links that clients follow by themselves: redirects and pages. */
export function relinked(pairs: HeaderPairs, relink: (link: string) => string): HeaderPairs {
  return pairs.map(([name, value]) => {
    if (/^location$/i.test(name)) return [name, relink(value)];
    if (/^link$/i.test(name)) return [name, value.replace(/<([^<>]*)>/g, (_, link) => `<${relink(link)}>`)];
    return [name, value];
  });
}
