import { attempt } from './disk.js';
import { crc32, fs, monotonicMs, os } from './node.js';

/** What the machine's clock is made from. */
export interface ClockSources {
  /** Equal for two processes when their uptimes have one origin. It starts with `?` if reboots keep it. */
  bootId: string;
  /** Time since boot, sleep included: at least `ms`, and at most `ms + resolutionMs`. It may be slow. */
  uptime(): { ms: number; resolutionMs: number };
  /** Fine and fast, but private to this thread, and it may stop during sleep. */
  monotonicMs(): number;
  wallMs(): number;
}

const PROC_UPTIME_RESOLUTION_MS = 10;

const readText = (file: string): string => fs().readFileSync(file, 'latin1');
const hrtimeMs = (): number => Number(process.hrtime.bigint()) / 1e6;

export const linuxBootId = (): string | undefined =>
  attempt(() => readText('/proc/sys/kernel/random/boot_id'));

function procUptime(): { ms: number; resolutionMs: number } {
  const beforeMs = hrtimeMs();
  // Not `os.uptime()`, which gives whole seconds on Bun and Deno.
  const ms = Math.round(Number.parseFloat(readText('/proc/uptime')) * 1000);
  const afterMs = hrtimeMs();
  // Until the machine first sleeps, Node's hrtime is this same clock with every digit.
  const same = afterMs >= ms && beforeMs < ms + PROC_UPTIME_RESOLUTION_MS;
  return same ? { ms: afterMs, resolutionMs: 0 } : { ms, resolutionMs: PROC_UPTIME_RESOLUTION_MS };
}

export function systemSources(): ClockSources {
  const common = { monotonicMs, wallMs: () => Date.now() };
  const boot = linuxBootId();
  if (boot !== undefined) {
    // A container in a time namespace shares the boot, but not the uptime.
    const offsets = attempt(() => readText('/proc/self/timens_offsets'))?.replace(/[^-1-9]/g, '') ?? '';
    return { ...common, bootId: crc32(boot + offsets).toString(36), uptime: procUptime };
  }
  const onNode = !process.versions.bun && !process.versions.deno;
  if (onNode && (process.platform === 'darwin' || process.platform === 'win32')) {
    // There, Node's hrtime is the machine's and counts sleep.
    return { ...common, bootId: '?hrtime', uptime: () => ({ ms: hrtimeMs(), resolutionMs: 0 }) };
  }
  return {
    ...common,
    bootId: '?uptime',
    uptime: () => ({ ms: Math.floor(os().uptime()) * 1000, resolutionMs: 1000 }),
  };
}
