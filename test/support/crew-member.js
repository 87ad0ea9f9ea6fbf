// The process or thread behind `withCrew`.
import { parentPort } from 'node:worker_threads';

const loading = import(process.argv[2]);
const send = (reply) => (parentPort ? parentPort.postMessage(reply) : process.send(reply));

(parentPort ?? process).on('message', async ({ id, name, args }) => {
  try {
    send({ id, value: await (await loading)[name](...args) });
  } catch (error) {
    send({ id, error });
  }
});
process.once('disconnect', () => process.exit());
