// Loopback ports for servers that cannot pick their own.
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** `count` different ports that were free a moment ago. */
export async function freePorts(count) {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => server.address().port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}

export async function freePort() {
  const [port] = await freePorts(1);
  return port;
}

/** Resolves once `port` accepts a connection. */
export async function waitForPort(port, withinMs = 20_000) {
  const endMs = performance.now() + withinMs;
  for (;;) {
    const socket = connect(port, '127.0.0.1');
    try {
      await once(socket, 'connect');
      return;
    } catch (cause) {
      if (performance.now() > endMs) throw new Error(`Nothing listens on port ${port}.`, { cause });
      await sleep(10);
    } finally {
      socket.destroy();
    }
  }
}
