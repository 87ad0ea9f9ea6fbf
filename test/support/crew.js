// Runs a module's exported functions in fresh processes or threads. Needs no test runner.
import { fork } from 'node:child_process';
import { Worker } from 'node:worker_threads';

const ENTRY = new URL('./crew-member.js', import.meta.url);

function startMember(moduleUrl, { threads = false, execArgv = [], env }) {
  const options = { execArgv, env: { ...process.env, ...env } };
  const member = threads
    ? new Worker(ENTRY, { ...options, argv: [moduleUrl] })
    : fork(ENTRY, [moduleUrl], { ...options, serialization: 'advanced' });
  const replies = [];
  const exited = new Promise((resolve) => member.once('exit', resolve));
  const died = exited.then((code) => ({ error: new Error(`A member of the crew exited with ${code}.`) }));
  member.on('message', (reply) => replies[reply.id](reply));
  return {
    pid: member.pid,
    async call(name, ...args) {
      const replied = new Promise((resolve) => {
        const request = { id: replies.push(resolve) - 1, name, args };
        // A request that cannot be sent fails through `died`.
        if (threads) member.postMessage(request);
        else member.send(request, () => {});
      });
      const { value, error } = await Promise.race([replied, died]);
      if (error) throw error;
      return value;
    },
    async kill() {
      if (threads) member.terminate();
      else member.kill('SIGKILL');
      await exited;
    },
  };
}

/**
 * Gives `use` an array of `count` members, and kills them when it ends. A member has `pid`, `kill()`, and
 * `call(name, ...args)`, which runs an export of the module there. Options: `threads`, `execArgv`, `env`.
 */
export async function withCrew(moduleUrl, { count = 1, ...options }, use) {
  const crew = Array.from({ length: count }, () => startMember(String(moduleUrl), options));
  try {
    return await use(crew);
  } finally {
    await Promise.all(crew.map((member) => member.kill()));
  }
}

/** Calls an export in every member at once, with the member's index as the last argument. */
export const callAll = (crew, name, ...args) =>
  Promise.all(crew.map((member, index) => member.call(name, ...args, index)));

/** Calls one export in a process of its own, where `gc()` exists. */
export const callAlone = (moduleUrl, name, ...args) =>
  withCrew(moduleUrl, { execArgv: ['--expose-gc'] }, ([member]) => member.call(name, ...args));

/** The bytes that this process cannot free. For functions under `callAlone`. */
export function liveBytes() {
  globalThis.gc();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}
