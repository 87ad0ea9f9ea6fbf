import type { Cell, Change, Codec, RecordId, Snapshot } from '../store.js';
import { type MachineClock, RecordClock } from './clock.js';
import { attempt, unavailable } from './disk.js';
import { onExit } from './exit.js';
import { escapeName, recordDirectory } from './layout.js';
import type { Entry } from './line.js';
import type { Log } from './log.js';
import { uniqueId } from './node.js';
import { peek, RecordFiles, tooBusy } from './record-files.js';
import { keepRemains, MAX_REMAINS_BYTES, remainsFile } from './set-aside.js';
import { Watch } from './watch.js';

/** What a cell needs of its store. */
export interface Home {
  root(): string;
  clock(): MachineClock;
  /** Called after every write. */
  wrote(created: boolean): void;
}

const MAX_TRIES = 200;
const MAX_OPEN_LOGS = 64;

/** This thread's cells that may have a log open, the least lately used first. */
const active = new Set<FileCell<unknown>>();
let newest: FileCell<unknown> | undefined;
let cancelExit: (() => void) | undefined;

export class FileCell<R> implements Cell<R> {
  readonly #home: Home;
  readonly #id: RecordId;
  readonly #codec: Codec<R>;
  #files: RecordFiles | undefined;
  #clock: RecordClock | undefined;
  #watch: Watch | undefined;
  /** The parsed record, and the id of the entry that it came from. */
  #record: R | undefined;
  #recordId: string | undefined;
  /** The last entry that this cell added to an existing log. */
  #appendedId: string | undefined;

  constructor(home: Home, id: RecordId, codec: Codec<R>) {
    this.#home = home;
    this.#id = id;
    this.#codec = codec;
  }

  static closeAll(home?: Home): void {
    for (const cell of active) if (!home || cell.#home === home) cell.close();
    if (home) Watch.stopAll(home);
  }

  update(change: Change<R>): void {
    this.#touch();
    for (let tries = 0; tries < MAX_TRIES; tries++) if (this.#tryUpdate(change, tries === 0)) return;
    throw tooBusy(this.#recordFiles().dir);
  }

  read(): Snapshot<R> {
    const log = this.#io(() => peek(this.#recordFiles().dir));
    const record = log?.entry && this.#codec.decode(log.entry.text);
    const reading = this.#io(() => this.#recordClock().read(log?.entry?.stamp));
    return { ...reading, record, setAside: record === undefined ? log?.file : undefined };
  }

  watch(hint: () => void): () => void {
    const files = this.#recordFiles();
    this.#watch ??= new Watch(
      this.#home,
      files.dir,
      () => !files.log || files.log.sizeOnDisk() !== files.log.size,
    );
    return this.#watch.subscribe(hint);
  }

  close(): void {
    attempt(() => this.#compact());
    this.#watch?.stop();
    this.#release();
  }

  /** False after a lost race. */
  #tryUpdate(change: Change<R>, first: boolean): boolean {
    // A wrong guess is only a lost race.
    const guess = first && this.#files?.log?.seemsCurrent() ? this.#files.log : undefined;
    const log = guess ?? this.#io(() => this.#currentLog());
    const entry = log?.entry;
    const record = entry && !log.truncated ? this.#parsed(entry) : undefined;
    const clock = this.#recordClock();
    const reading = this.#io(() => clock.read(entry?.stamp));
    if (log && record === undefined) reading.setAside = remainsFile(this.#home.root());

    // `change` may edit the record, which is then good only if nothing is written, or the write wins.
    const recordId = this.#recordId;
    this.#recordId = undefined;
    const write = change(record, reading);
    if (!write) {
      this.#recordId = recordId;
      return !guess || this.#io(() => guess.sizeOnDisk()) === guess.size;
    }
    const untilMs = Math.min(
      Math.ceil(reading.nowMs + reading.slackMs + write.keepMs),
      Number.MAX_SAFE_INTEGER,
    );
    const text = this.#codec.encode(write.record);
    const next: Entry = { kind: 'put', id: uniqueId(), stamp: clock.stamp(), untilMs, text };
    if (!this.#io(() => this.#commit(next, reading.setAside))) return false;
    this.#record = write.record;
    this.#recordId = next.id;
    if (log) this.#appendedId = next.id;
    else this.#watch?.restart();
    this.#home.wrote(!log);
    return true;
  }

  #currentLog(): Log | undefined {
    const files = this.#recordFiles();
    const before = files.log;
    const log = files.current();
    if (log && log !== before) this.#watch?.restart();
    return log;
  }

  #parsed(entry: Entry): R | undefined {
    if (entry.id !== this.#recordId) {
      this.#record = this.#codec.decode(entry.text);
      this.#recordId = entry.id;
    }
    return this.#record;
  }

  #commit(entry: Entry, setAside: string | undefined): boolean {
    const files = this.#recordFiles();
    if (!files.log || setAside === undefined) return files.put(entry);
    const remains = files.log.readText(0, Math.min(files.log.size, MAX_REMAINS_BYTES));
    if (!files.replace(files.log, entry)) return false;
    keepRemains(setAside, remains);
    return true;
  }

  /**
   * The last writer leaves a log of one line. That is small, and damage to it shows: a long log that
   * loses its end looks like an older record with a torn write after it.
   */
  #compact(): void {
    const log = this.#files?.log;
    if (!log?.refresh() || !log.entry || log.entry.id !== this.#appendedId) return;
    this.#files?.replace(log, { ...log.entry, id: uniqueId() });
  }

  #touch(): void {
    if (newest === this) return;
    newest = this;
    active.delete(this);
    active.add(this);
    cancelExit ??= onExit('close', () => FileCell.closeAll());
    for (const oldest of active) {
      if (active.size <= MAX_OPEN_LOGS) break;
      oldest.#release();
    }
  }

  #release(): void {
    attempt(() => this.#files?.close());
    active.delete(this);
    if (newest === this) newest = undefined;
    if (active.size > 0) return;
    cancelExit?.();
    cancelExit = undefined;
  }

  #recordFiles(): RecordFiles {
    this.#files ??= new RecordFiles(recordDirectory(this.#home.root(), this.#id), escapeName(this.#id.name));
    return this.#files;
  }

  #recordClock(): RecordClock {
    this.#clock ??= this.#io(() => new RecordClock(this.#home.clock()));
    return this.#clock;
  }

  /** Only the store's own failures become `StoreUnavailable`: not what `change` or the codec throws. */
  #io<T>(step: () => T): T {
    try {
      return step();
    } catch (error) {
      throw unavailable(error, this.#home.root());
    }
  }
}
