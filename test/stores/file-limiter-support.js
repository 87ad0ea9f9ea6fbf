import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { onTestFinished } from 'vitest';
import { createLimiter } from '../../src/index.js';
import { ROOT } from '../support/processes.js';

/** A module that runs `body` with `limiter` made from `options`. */
export const script = (options, body) => `
  import { createLimiter, fileStore } from '${pathToFileURL(join(ROOT, 'dist/index.js'))}';
  const options = ${JSON.stringify({ name: 'api', ...options })};
  const limiter = createLimiter({ ...options, onEvent() {} });
  ${body}`;

/** A limiter in this process, with the codes of its `warnings`. */
export function limiterOf(options) {
  const warnings = [];
  const onEvent = (event) => event.type === 'warning' && warnings.push(event.code);
  const limiter = createLimiter({ name: 'api', onEvent, ...options });
  onTestFinished(() => limiter.close());
  return Object.assign(limiter, { warnings });
}
