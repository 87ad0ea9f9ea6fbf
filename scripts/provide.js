// Installs the programs that the tests start and this machine lacks. With all there, it does nothing.
import { spawnSync } from 'node:child_process';
import { findProgram, VALKEY_PREFIX } from '../test/support/programs.js';

/** Each is in the Debian package of the same name. */
const FROM_DEBIAN = ['nginx', 'redis-server', 'chromium', 'python3', 'curl', 'openssl'];

const missing = (names) => names.filter((name) => !findProgram(name));

function run(...command) {
  console.error(`$ ${command.join(' ')}`);
  spawnSync(command[0], command.slice(1), { stdio: ['inherit', process.stderr, process.stderr] });
}

function provideFromDebian(names) {
  if (names.length === 0 || !findProgram('apt-get')) return;
  const sudo = process.getuid() === 0 ? [] : ['sudo'];
  const apt = [...sudo, 'env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', '-qq'];
  run(...apt, 'update');
  // One at a time, so that a package which this distribution lacks does not hold back the others.
  for (const name of names) run(...apt, 'install', '-y', '--no-install-recommends', name);
}

function provideValkey() {
  const micromamba = findProgram('micromamba');
  if (findProgram('valkey-server') || !micromamba) return;
  run(
    micromamba,
    'create',
    '-y',
    '-q',
    '-p',
    VALKEY_PREFIX,
    '--override-channels',
    '-c',
    'conda-forge',
    'valkey-server',
  );
}

provideFromDebian(missing(FROM_DEBIAN));
provideValkey();

const packages = missing(FROM_DEBIAN).join(' ');
if (packages) {
  console.error(`The tests need these on PATH: ${packages}. On Debian: sudo apt-get install ${packages}`);
  process.exitCode = 1;
}
if (!findProgram('valkey-server')) {
  console.error(
    'The tests need valkey-server on PATH. Install it with your package manager, or install micromamba ' +
      'and run this again to get it from conda-forge.',
  );
  process.exitCode = 1;
}
