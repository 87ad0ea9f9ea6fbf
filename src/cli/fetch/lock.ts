import { once } from 'node:events';
import { constants, fstatSync, openSync } from 'node:fs';
import { createServer } from 'node:net';

/** open(2) takes a lock with this flag on macOS and the BSDs. Node has no name for it. */
const O_EXLOCK = 0x20;
/** Releases of Node pad an abstract socket's name differently, unless it has the full length. */
const SOCKET_NAME_CHARS = 108;

/**
 * Locks an open file against other runs until this process ends, and resolves to false if one has it.
 * The kernel holds the lock, so kill -9 leaves nothing stale, and it goes by the file and not its path.
 */
export async function lockUntilExit(path: string, fd: number): Promise<boolean> {
  const { dev, ino } = fstatSync(fd, { bigint: true });
  const name = `paceline-fetch-${dev}-${ino}`;
  try {
    if (process.platform === 'win32') await listen(`\\\\.\\pipe\\${name}`);
    else if (process.platform === 'linux') await listen(`\0${name}`.padEnd(SOCKET_NAME_CHARS, '-'));
    else openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | O_EXLOCK);
    return true;
  } catch (error) {
    // Where locks cannot be had, the check before each append still stops a second writer.
    return !['EADDRINUSE', 'EAGAIN'].includes(String((error as NodeJS.ErrnoException).code));
  }
}

async function listen(address: string): Promise<void> {
  const server = createServer((socket) => socket.destroy());
  await once(server.listen(address).unref(), 'listening');
}
