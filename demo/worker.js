// One of the demo's processes. In the second run `name` is set, and nothing else differs.
import { once } from 'node:events';
import { createLimiter, wrapFetch } from 'paceline';

const { url, name, limits, calls } = JSON.parse(process.argv[2]);

const limiter = createLimiter({ name, limits });
const limitedFetch = wrapFetch(limiter);

// All start together, as jobs do on the hour.
process.send('ready');
await once(process, 'message');

await Promise.all(Array.from({ length: calls }, async () => (await limitedFetch(url)).text()));
await limiter.close();
process.disconnect();
