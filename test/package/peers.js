import { expect } from 'vitest';
import { start } from '../support/processes.js';
import { findRuntime } from '../support/runtimes.js';
import { gapsMs, startStrictServer } from '../support/strict-server.js';
import { tempDir } from '../support/temp.js';
import { USER_ENV } from './project.js';

export function startOn(runtime, ...args) {
  const program = findRuntime(runtime);
  if (!program) throw new Error(`${runtime.name} is not installed. Run: node scripts/provide.js`);
  // Bun and Deno keep caches in the home directory, and would look for updates.
  const env = { ...USER_ENV, HOME: tempDir(), DENO_NO_UPDATE_CHECK: '1', DO_NOT_TRACK: '1' };
  return start(program, [...(runtime.args ?? []), ...args], { cwd: env.HOME, env, inheritEnv: false });
}

/** Starts `file`, which is programs/peer.js or a bundle of it. */
export const startPeer = (runtime, file, job) => startOn(runtime, file, JSON.stringify(job));

/** The peer's result, once it has ended by itself with nothing on stderr. */
export async function resultOf(peer) {
  const { code, stdout, stderr } = await peer.exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return JSON.parse(stdout.trim().split('\n').at(-1));
}

/** Has each `[runtime, file]` make 4 calls, all at once. Returns the gaps between their arrivals. */
export async function gapsBetweenCalls(programs, limiter) {
  const server = await startStrictServer();
  try {
    const job = { job: 'fetch', url: server.url, calls: 4, limiter };
    const peers = programs.map(([runtime, file]) => startPeer(runtime, file, job));
    for (const peer of peers) expect(await peer.json()).toBe('ready');
    for (const peer of peers) peer.send();
    for (const peer of peers) expect(await resultOf(peer)).toBe('done');
    const arrivals = await server.arrivals();
    expect(arrivals).toHaveLength(4 * peers.length);
    return gapsMs(arrivals);
  } finally {
    await server.close();
  }
}
