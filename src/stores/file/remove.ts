import { attempt, removeIfEmpty } from './disk.js';
import { fs } from './node.js';

/** Removes a file, or a directory if it is empty. It may be gone already. */
export type Remove = (name: string, kind: 'file' | 'directory') => void;

const MAX_CLOSING = 24;

/** A number that the system has given out again is in here once, so this counts what is really open. */
const closing = new Set<number>();

export const removeNow: Remove = (name, kind) => {
  if (kind === 'directory') removeIfEmpty(name);
  else attempt(() => fs().unlinkSync(name));
};

/**
 * Freeing blocks may wait for the disk. The system does that when their file is last closed, so it is
 * removed while open, and closed in the background for as long as that keeps up.
 */
export const removeWithoutWaiting: Remove = (name, kind) => {
  const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = fs().constants;
  // Opening a pipe that has a log's name would wait for a writer.
  const flags = O_RDONLY | (kind === 'file' ? O_NOFOLLOW | O_NONBLOCK : O_DIRECTORY);
  // Windows would keep the name taken until then.
  const fd = process.platform === 'win32' ? undefined : attempt(() => fs().openSync(name, flags));
  removeNow(name, kind);
  if (fd === undefined) return;
  if (closing.size >= MAX_CLOSING && !closing.has(fd)) fs().closeSync(fd);
  else {
    closing.add(fd);
    fs().close(fd, () => closing.delete(fd));
  }
};
