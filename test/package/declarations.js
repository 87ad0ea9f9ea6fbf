// The declarations that a user can reach from an entry point, picked out of tsc's output. It relies on tsc's
// layout, in which a statement starts at the margin: this TypeScript has no API to parse with.
import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const DECLARED = /^(?:export )?(?:declare )?(?:abstract )?(?:class|const|function|interface|type) (\w+)/;
const LINKED = /^(import|export) (?:type )?(?:\*|\{(.*)\}) from '(\..*)\.js'/;

function readModule(file) {
  const statements = readFileSync(file, 'utf8')
    .replace(/^ *(\/\*\*[\s\S]*?\*\/|#private;|private .*)\n/gm, '')
    .trim()
    .split(/\n(?=\w)/);
  return statements.flatMap((text) => {
    const exported = text.startsWith('export');
    const [, name] = DECLARED.exec(text) ?? [];
    if (name) return [{ name, exported, text }];
    const [, , names, path] = LINKED.exec(text) ?? [];
    if (!path) return [];
    const from = join(dirname(file), `${path}.d.ts`);
    return (names?.match(/\w+(?= *(,|$))/g) ?? exportsOf(from)).map((name) => ({ name, exported, from }));
  });
}

const exportsOf = (file) => [
  ...new Set(
    readModule(file)
      .filter(({ exported }) => exported)
      .map(({ name }) => name),
  ),
];

/** The entry points' exports by name, and then each declaration that they lead to, once. */
export function publicApi(filesByEntry) {
  const found = new Map();
  function visit(file, wanted) {
    for (const { name, text, from } of readModule(file)) {
      if (name !== wanted || found.has(text)) continue;
      if (from) visit(from, name);
      else {
        found.set(text, name);
        for (const word of new Set(text.match(/\b[A-Z]\w*|(?<=typeof )\w+/g))) visit(file, word);
      }
    }
  }
  const lists = Object.entries(filesByEntry).map(([entry, file]) => {
    const names = exportsOf(file).sort();
    for (const name of names) visit(file, name);
    return [`${entry} exports:`, ...names].join('\n    ');
  });
  const sorted = [...found].sort(([, a], [, b]) => a.localeCompare(b, 'en'));
  return `${[...lists, ...sorted.map(([text]) => text.replace(/^(export )?(declare )?/, ''))].join('\n\n')}\n`;
}
