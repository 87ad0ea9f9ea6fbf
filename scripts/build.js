// Builds dist/ from nothing, after installing the locked packages if any is missing. It prints only failures.
// With --if-stale, a build that is newer than all of its sources is kept.
import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

function run(command, args, options) {
  const { status, error, stdout, stderr } = spawnSync(command, args, { encoding: 'utf8', ...options });
  if (status === 0) return;
  console.error(`Failed: ${[command, ...args].join(' ')}\n${error?.message ?? stdout + stderr}`);
  process.exit(1);
}

const packagesIn = (lock) => (existsSync(lock) ? JSON.parse(readFileSync(lock, 'utf8')).packages : {});

function isInstalled() {
  const installed = packagesIn('node_modules/.package-lock.json');
  return Object.entries(packagesIn('package-lock.json')).every(
    ([path, { version, optional }]) => path === '' || optional || installed[path]?.version === version,
  );
}

function isFresh() {
  const changedMs = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
  const inSrc = readdirSync('src', { recursive: true }).map((path) => `src/${path}`);
  const sources = ['package-lock.json', 'tsconfig.json', 'scripts/bundle-run.js', 'src', ...inSrc];
  return changedMs('dist/cli/run.bundle') > Math.max(...sources.map(changedMs));
}

// npm would link the command to its temporary clone, delete that, and report success.
const { _PACOTE_NO_PREPARE_: fromGit, npm_config_global, npm_config_location } = process.env;
const isGlobal = npm_config_global === 'true' || npm_config_location === 'global';
if (fromGit && isGlobal && process.env.npm_config_install_links !== 'true') {
  console.error('To install paceline globally from git, add --install-links to the command.');
  process.exit(1);
}

if (!isInstalled()) {
  console.error('Installing packages (npm ci)…');
  // The flags undo what is inherited from an outer `npm install --global` or `npm pack --dry-run`.
  const here = '--global=false --location=project --dry-run=false';
  // On Windows npm is a batch file, which needs a shell.
  run(`npm ci ${here} --include=dev --ignore-scripts --prefer-offline --no-audit`, [], { shell: true });
}
if (!(process.argv.includes('--if-stale') && isFresh())) {
  rmSync('dist', { recursive: true, force: true });
  run(process.execPath, ['node_modules/typescript/bin/tsc']);
  run(process.execPath, ['scripts/bundle-run.js']);
}
