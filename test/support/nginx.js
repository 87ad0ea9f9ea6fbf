import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, waitForPort } from './ports.js';
import { start } from './processes.js';
import { program } from './programs.js';
import { tempDir } from './temp.js';

/**
 * Starts real nginx for the current test, with `limit_req` at `rate` and no burst: it answers 503 to a request
 * that comes too soon after the last. `statuses()` gives the status of every request so far.
 */
export async function startNginx({ rate = '10r/s' } = {}) {
  const dir = tempDir();
  const port = await freePort();
  const temps = ['client_body', 'proxy', 'fastcgi', 'uwsgi', 'scgi'].map((use) => `${use}_temp_path ${use};`);
  writeFileSync(
    join(dir, 'nginx.conf'),
    `daemon off;
     master_process off;
     pid nginx.pid;
     events {}
     http {
       ${temps.join(' ')}
       log_format statuses '$status';
       access_log access.log statuses;
       limit_req_zone $server_port zone=quota:1m rate=${rate};
       server {
         listen 127.0.0.1:${port};
         # Not "return", which answers before the limit is looked at.
         location / { limit_req zone=quota; empty_gif; }
       }
     }`,
  );
  start(program('nginx'), ['-p', dir, '-c', 'nginx.conf', '-e', 'error.log']);
  await waitForPort(port);
  return {
    url: `http://127.0.0.1:${port}`,
    statuses: () => readFileSync(join(dir, 'access.log'), 'utf8').split('\n').filter(Boolean).map(Number),
  };
}
