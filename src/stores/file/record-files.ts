import { StoreUnavailable } from '../../core/errors.js';
import { uniqueId } from '../unique-id.js';
import type { Stamp } from './clock.js';
import {
  attempt,
  DIR_MODE,
  errorCode,
  hasDirectory,
  inTheWay,
  makeDirectory,
  removeIfEmpty,
  unlessGone,
  writeNewFile,
} from './disk.js';
import { flushSoon } from './flush.js';
import { SHARED_RECORD } from './layout.js';
import type { Entry } from './line.js';
import { Log, newLogText } from './log.js';
import { fs, path } from './node.js';
import { despiteRaces, MAX_RACES, whenFree } from './races.js';
import { type Remove, removeNow } from './remove.js';

// A record is a directory whose log of the highest generation is live. No file name is ever used twice,
// so a process that was stopped for any time cannot rename or delete anything newer than what it saw.
const LOG_FILE = /^(\d+)-[a-z0-9]+\.(log|next)$/;
export const STAGING_DIR = /^[a-z0-9]+\.staging$/;
export const DISCARDED_FILE = /^[a-z0-9]+\.discarded$/;

const LOG_BYTES = 256 * 1024;
/** Replacing a log costs as much as many writes. Every call writes the shared record, and a quota has only one. */
const SHARED_LOG_BYTES = 2 * 1024 * 1024;
const MAX_LOG_BYTES = 8 * 1024 * 1024;
/** A large record means many processes, each of which has to find every new log. */
const MIN_LINES_PER_LOG = 128;

const logBytesFor = ({ text }: Entry, leastBytes: number): number =>
  Math.min(Math.max(leastBytes, MIN_LINES_PER_LOG * text.length), MAX_LOG_BYTES);

const generationOf = (name: string): number => Number.parseInt(name, 10);

export function stagingDirectory(quotaDir: string): string {
  return path().join(quotaDir, `${uniqueId()}.staging`);
}

export function tooBusy(dir: string): StoreUnavailable {
  return new StoreUnavailable(`Other processes kept changing ${dir} before this one could.`, {
    transient: true,
  });
}

/** What is in a record's directory, if there is one, and which of it is the live log. */
function list(dir: string): { names: string[]; live: string | undefined } | undefined {
  if (!hasDirectory(path().dirname(dir)) || !hasDirectory(dir)) return undefined;
  const names = fs().readdirSync(dir);
  const [live] = names
    .filter((name) => LOG_FILE.exec(name)?.[2] === 'log')
    .sort((a, b) => generationOf(b) - generationOf(a));
  const file = live && path().join(dir, live);
  if (file && !fs().lstatSync(file).isFile()) throw inTheWay(file);
  return { names, live };
}

/** The record's log as it is now, already closed. Changes nothing. */
export function peek(dir: string): Log | undefined {
  return despiteRaces(() => {
    const live = list(dir)?.live;
    if (live === undefined) return undefined;
    const log = new Log(path().join(dir, live), 'read');
    log.close();
    return log.entry?.kind === 'gone' ? undefined : log;
  });
}

/** The files of one record: finds its live log, and creates, replaces and removes it without a lock. */
export class RecordFiles {
  readonly dir: string;
  /** The open log, as last read. */
  log: Log | undefined;
  readonly #label: string;
  readonly #remove: Remove;
  readonly #logBytes: number;
  /** The log that it made or had open last. No name is used twice, so opening it again is like having kept it open. */
  #lastFile: string | undefined;

  constructor(dir: string, label: string, remove = removeNow) {
    this.dir = dir;
    this.#label = label;
    this.#remove = remove;
    this.#logBytes = path().basename(dir) === SHARED_RECORD ? SHARED_LOG_BYTES : LOG_BYTES;
  }

  /** The live log, read to its end; `undefined` when there is no record. */
  current(): Log | undefined {
    for (let tries = 0; tries < MAX_RACES; tries++) {
      if (despiteRaces(() => this.#advance())) return this.log;
    }
    throw tooBusy(this.dir);
  }

  /** Makes `entry` the record, unless another has won since `current`. */
  put(entry: Entry): boolean {
    if (!this.log) return this.#create(entry);
    const full = this.log.size > logBytesFor(entry, this.#logBytes);
    return full ? this.replace(this.log, entry) : this.log.append(entry);
  }

  /**
   * Leaves a log of one line, if the entry `lastId` is still the record. That is small, and damage to it
   * shows: a long log that loses its end looks like an older record with a torn write after it.
   */
  compact(lastId: string): void {
    const log = this.current();
    if (log?.entry?.id === lastId) this.replace(log, { ...log.entry, id: uniqueId() });
  }

  /** As `put`, but into a new log. Closes `log` if it wins. */
  replace(log: Log, entry: Entry): boolean {
    const next = this.#successor(log, entry, 'next');
    let sealed = false;
    try {
      writeNewFile(next, newLogText(this.#label, entry));
      // If the directory was deleted and made anew, a seal in the old log would unseat the new record.
      if (log.sizeOnDisk() === undefined) return false;
      sealed = true;
      sealed = this.#end(log, { ...entry, kind: 'seal' });
      if (sealed) flushSoon(this.#successor(log, entry, 'log'), entry);
      return sealed;
    } catch (error) {
      // A write that fails has written nothing. After any other failure the seal may count, and needs its file.
      if ((error as NodeJS.ErrnoException).syscall === 'write') sealed = false;
      if (!sealed && log.sizeOnDisk() === undefined) return false;
      throw error;
    } finally {
      if (!sealed) attempt(() => fs().unlinkSync(next));
    }
  }

  /** Removes the record, unless another has won since `current`. */
  remove(log: Log, stamp: Stamp): boolean {
    return this.#end(log, { kind: 'gone', id: uniqueId(), stamp, untilMs: 0, text: '' });
  }

  close(): void {
    const { log } = this;
    this.log = undefined;
    if (log) this.#lastFile = log.ended || log.truncated ? undefined : log.file;
    log?.close();
  }

  /** Reads the log to its end, or opens the live one. False if that has ended, and another look is needed. */
  #advance(): boolean {
    if (!this.log?.refresh()) {
      const file = this.log ? undefined : this.#lastFile;
      this.close();
      this.#lastFile = undefined;
      this.log = (file === undefined ? undefined : attempt(() => new Log(file, 'append'))) ?? this.#open();
    }
    this.log?.endRubbish();
    if (!this.log?.entry || !this.log.ended) return true;
    this.#retire(this.log, this.log.entry);
    return false;
  }

  #end(log: Log, entry: Entry): boolean {
    if (!log.append(entry)) return false;
    // It is decided. If the rest fails here, the next process to read the log does it.
    attempt(() => this.#retire(log, entry));
    return true;
  }

  /** Carries out a log's last line. Any number of processes may do this, at any time. */
  #retire(log: Log, entry: Entry): void {
    this.close();
    if (entry.kind === 'seal') {
      unlessGone(() =>
        fs().renameSync(this.#successor(log, entry, 'next'), this.#successor(log, entry, 'log')),
      );
    }
    unlessGone(() => this.#discard(log.file));
    // This fails, as it should, if a new record has taken the empty directory's place.
    if (entry.kind === 'gone') this.#remove(this.dir, 'directory');
  }

  /**
   * Moves a file out of the record's directory, and deletes it there. Windows keeps a deleted file's name
   * until all have closed it, so an idle process could otherwise keep the directory from being made anew.
   */
  #discard(file: string): void {
    const outside = path().join(path().dirname(this.dir), `${uniqueId()}.discarded`);
    fs().renameSync(file, outside);
    this.#remove(outside, 'file');
  }

  #successor(log: Log, entry: Entry, extension: 'next' | 'log'): string {
    return path().join(this.dir, `${generationOf(path().basename(log.file)) + 1}-${entry.id}.${extension}`);
  }

  #open(): Log | undefined {
    const listing = list(this.dir);
    if (!listing) return undefined;
    const { names, live } = listing;
    const liveGeneration = live === undefined ? Infinity : generationOf(live);
    for (const name of names) {
      const file = path().join(this.dir, name);
      if (LOG_FILE.test(name)) {
        if (name !== live && generationOf(name) <= liveGeneration) attempt(() => this.#discard(file));
      } else if (live === undefined) {
        // A stranger's file, such as .DS_Store, would keep a new record out. It is not ours to delete.
        unlessGone(() => fs().renameSync(file, `${this.dir}-${name}`));
      }
    }
    if (live !== undefined) return new Log(path().join(this.dir, live), 'append');
    removeIfEmpty(this.dir);
    return undefined;
  }

  /** A directory cannot be renamed onto one that holds a log, so one creator wins. */
  #create(entry: Entry): boolean {
    const quotaDir = path().dirname(this.dir);
    const staging = stagingDirectory(quotaDir);
    despiteRaces(() => {
      if (!hasDirectory(quotaDir)) makeDirectory(quotaDir);
      fs().mkdirSync(staging, DIR_MODE);
    });
    const name = `1-${entry.id}.log`;
    let created = false;
    try {
      writeNewFile(path().join(staging, name), newLogText(this.#label, entry));
      // Windows gives one error for a name that is taken, and for a new file that is still being scanned.
      whenFree(() => {
        if (hasDirectory(this.dir)) return;
        fs().renameSync(staging, this.dir);
        created = true;
      });
    } catch (error) {
      if (!['ENOENT', 'ENOTEMPTY', 'EEXIST'].includes(errorCode(error) ?? '')) throw error;
    } finally {
      if (!created) attempt(() => fs().rmSync(staging, { recursive: true }));
    }
    if (created) this.#lastFile = path().join(this.dir, name);
    return created;
  }
}
