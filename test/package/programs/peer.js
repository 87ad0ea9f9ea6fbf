// Does the job in its argument on any runtime, bundled or not, and prints the result as JSON.
import { once } from 'node:events';
import process from 'node:process';
import { createLimiter, wrapFetch } from 'paceline';
import { retriesWhenUnreachable, tour } from './fetch-tour.js';

const print = (value) => console.log(JSON.stringify(value));

async function cue(state) {
  print(state);
  await once(process.stdin, 'data');
  process.stdin.destroy();
}

const JOBS = {
  tour: ({ url }) => tour(url),
  unreachable: ({ url }) => retriesWhenUnreachable(url),
  async fetch({ url, calls, limiter: options }) {
    const limiter = createLimiter(options);
    const limited = wrapFetch(limiter);
    await cue('ready');
    await Promise.all(Array.from({ length: calls }, async () => (await limited(url)).text()));
    await limiter.close();
    return 'done';
  },
  async hold({ limiter: options }) {
    const onEvent = (event) => event.type === 'wait' && print('waiting');
    const permit = await createLimiter({ ...options, onEvent }).acquire();
    await cue('holding');
    permit.release();
    return 'released';
  },
};

const { job, ...input } = JSON.parse(process.argv[2]);
JOBS[job](input).then(print);
