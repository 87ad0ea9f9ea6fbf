import { StoreUnavailable } from '../../core/errors.js';
import { fs, path } from './node.js';

export const FILE_MODE = 0o600;
export const DIR_MODE = 0o700;
export const IF_PRESENT = { throwIfNoEntry: false } as const;

export function errorCode(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** For chores that may fail, as when another process did them first. Returns `undefined` then. */
export function attempt<T>(chore: () => T): T | undefined {
  try {
    return chore();
  } catch {
    return undefined;
  }
}

/** Runs a step that another process may have made needless by removing its file. */
export function unlessGone<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (errorCode(error) !== 'ENOENT') throw error;
    return undefined;
  }
}

/** Whether an error only means that another process moved a file first. */
export function isRace(error: unknown): boolean {
  const code = errorCode(error);
  // Windows refuses a file that is being deleted or renamed.
  return code === 'ENOENT' || (process.platform === 'win32' && (code === 'EPERM' || code === 'EBUSY'));
}

export function inTheWay(file: string): StoreUnavailable {
  return new StoreUnavailable(
    `${file} is not what paceline keeps there, and symbolic links in its state are not followed. Remove it.`,
  );
}

/** Whether one of the store's own directories exists. Refuses a link or a file in its place. */
export function hasDirectory(dir: string): boolean {
  const stats = fs().lstatSync(dir, IF_PRESENT);
  if (stats && !stats.isDirectory()) throw inTheWay(dir);
  return stats !== undefined;
}

/** Makes `dir` and its parents. Node's `recursive` option can loop forever, as it does under /proc. */
export function makeDirectory(dir: string, parents = true): void {
  try {
    fs().mkdirSync(dir, DIR_MODE);
  } catch (error) {
    if (errorCode(error) === 'EEXIST') return;
    if (errorCode(error) !== 'ENOENT' || !parents || path().dirname(dir) === dir) throw error;
    makeDirectory(path().dirname(dir));
    makeDirectory(dir, false);
  }
}

export function writeNewFile(file: string, text: string): void {
  fs().writeFileSync(file, text, { encoding: 'latin1', flag: 'wx', mode: FILE_MODE });
}

const FULL = ['the disk is full', 'Free some space'] as const;
const DENIED = ['permission was denied', 'Let this user own and write to it'] as const;
const NO_FILES = ['too many files are open', 'Raise the limit (ulimit -n)'] as const;
const TROUBLES: Record<string, readonly [cause: string, cure: string]> = {
  ENOSPC: FULL,
  EDQUOT: FULL,
  EFBIG: ['the limit on file sizes was reached', 'Raise it (ulimit -f)'],
  EACCES: DENIED,
  EPERM: DENIED,
  EROFS: ['the file system is read-only', 'Mount it for writing'],
  ENOTDIR: ['part of that path is not a directory', 'Correct the path'],
  ENOENT: ['the directory cannot be created', 'Correct the path'],
  EMFILE: NO_FILES,
  ENFILE: NO_FILES,
};

/** Turns a failure of the file system into an error that gives the path and the cure. */
export function unavailable(error: unknown, dir: string): StoreUnavailable {
  if (error instanceof StoreUnavailable) return error;
  const code = errorCode(error);
  const trouble = TROUBLES[code ?? ''];
  const [cause, cure] = trouble ?? [(error as Error).message, 'Check the directory'];
  return new StoreUnavailable(
    `Cannot use the state in ${dir}: ${cause}${trouble ? ` (${code})` : ''}. ` +
      `${cure}, or choose another directory with PACELINE_STORE or the store option.`,
    { cause: error, transient: trouble === NO_FILES },
  );
}
