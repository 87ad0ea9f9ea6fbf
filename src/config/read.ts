import { InvalidInput } from '../core/errors.js';
import { showPath } from './messages.js';
import { isStream } from './path.js';

const MAX_BYTES = 1_000_000;

const UNREADABLE: Record<string, string> = {
  ENOENT: 'it does not exist. Create it, or correct --config or PACELINE_CONFIG',
  EISDIR: 'it is a directory. Give the file in it',
  // Behind a closed directory, such as another user's HOME, there may be no file at all.
  EACCES:
    'this user may not read it, or a directory above it. Change the permissions, or give another file, ' +
    'which may be empty, in --config or PACELINE_CONFIG',
};

/** What a line that is no TOML usually lacks. The first that matches counts. */
const CURES: [RegExp, string][] = [
  [/^\s*```/, 'Delete the lines that start with ```'],
  [/[“”‘’„]/, 'Use straight quotes'],
  [/[^\S \t]/, 'It has a special kind of space. Type its spaces again'],
  [/"[^"]*\\/, "Put a path with backslashes in 'single quotes'"],
  [/^\s*\[.*\s.*\]/, 'Put a name with a space in quotes, like ["my api"]'],
  [/^\s*(?:"?[\w-]+"?\s*:|[{;]|\/\/)/, 'Write key = "value", and start a comment with #'],
  [/=\s*\[?\s*[^\s"'[{]/, 'Put text in quotes, like limits = "10/s"'],
];

/** The tables of a TOML file. */
export function readToml(path: string): Record<string, unknown> {
  const text = decode(bytesOf(path)).replace(/\r\n?/g, '\n');
  // Not imported, so that those who have no file do not wait for it.
  // Nor named `require`, which Babel needs for `import.meta.url` when Jest compiles this file.
  const load = process.getBuiltinModule('node:module').createRequire(import.meta.url);
  const toml: typeof import('smol-toml') = load('smol-toml');
  let tables: Record<string, unknown>;
  try {
    tables = toml.parse(text);
  } catch (error) {
    if (!(error instanceof toml.TomlError)) throw error;
    throw new InvalidInput(`${showPath(path)} is not valid TOML ${explain(error, text)}.`);
  }
  // A letter that was lost would keep a rule from matching. In a comment it does no harm.
  if (JSON.stringify(tables).includes('\ufffd'))
    throw new InvalidInput(`${showPath(path)} has text that is not UTF-8. Save it as UTF-8.`);
  return tables;
}

/** The parser's own message goes on to quote the lines around the mistake, which may hold a password. */
function explain({ message, line }: { message: string; line: number }, text: string): string {
  const problem = message.replace(/^Invalid TOML document: |\n.*/gs, '');
  const source = text.split('\n')[line - 1]?.slice(0, 1000) ?? '';
  const key = /^\s*([A-Za-z_]{1,19})\s*=/.exec(source)?.[1];
  const cure = /already defined/.test(problem)
    ? 'Give each name and key once, and several values as a list'
    : (CURES.find(([pattern]) => pattern.test(source))?.[1] ?? 'Check its quotes, commas and brackets');
  return `at line ${line}${key ? `, for ${key}` : ''}: ${problem}. ${cure}`;
}

/** Windows PowerShell writes UTF-16, with a byte order mark. */
function decode(bytes: Buffer): string {
  const encoding = { fffe: 'utf-16le', feff: 'utf-16be' }[bytes.toString('hex', 0, 2)];
  return new TextDecoder(encoding).decode(bytes);
}

const streamed = new Map<string, Buffer>();

/** A stream gives the same bytes each time. */
export function bytesOf(path: string): Buffer {
  const known = streamed.get(path);
  if (known) return known;
  const bytes = readBytes(path);
  if (isStream(path)) streamed.set(path, bytes);
  return bytes;
}

function readBytes(path: string): Buffer {
  const { closeSync, openSync, readSync } = process.getBuiltinModule('node:fs');
  // A pipe or a device has no size to ask for.
  const buffer = Buffer.allocUnsafe(MAX_BYTES + 1);
  let reason = 'it is over 1 MB, so it is probably another file. Correct its path';
  let fd: number | undefined;
  try {
    fd = openSync(path, 'r');
    for (let length = 0; length < buffer.length; ) {
      const count = readSync(fd, buffer, length, buffer.length - length, null);
      if (count === 0) return buffer.subarray(0, length);
      length += count;
    }
  } catch (error) {
    const { code = '' } = error as NodeJS.ErrnoException;
    reason = UNREADABLE[code] ?? `the system says ${code}. Check its path`;
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
  throw new InvalidInput(`Cannot read the config file ${showPath(path)}: ${reason}.`);
}
