import type { Cell, Change, Codec, RecordId, Snapshot } from '../store.js';
import { uniqueId } from '../unique-id.js';
import { type MachineClock, RecordClock } from './clock.js';
import { attempt, unavailable } from './disk.js';
import { escapeName, recordDirectory } from './layout.js';
import type { Entry } from './line.js';
import type { Log } from './log.js';
import { forget, isOpen, markUsed, type OpenCell } from './open-cells.js';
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

export class FileCell<R> implements Cell<R>, OpenCell {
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

  update(change: Change<R>): void {
    markUsed(this, this.#home);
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
    const lastId = this.#appendedId;
    // A crawl over many keys must not open each log again just to close it.
    if (lastId !== undefined && isOpen(this)) attempt(() => this.#files?.compact(lastId));
    this.#watch?.stop();
    this.closeLog();
    forget(this);
  }

  closeLog(): void {
    attempt(() => this.#files?.close());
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
    // The record is at the end of its log.
    const bytes = Math.min(files.log.size, MAX_REMAINS_BYTES);
    const remains = files.log.readText(files.log.size - bytes, bytes);
    if (!files.replace(files.log, entry)) return false;
    keepRemains(setAside, remains);
    return true;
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
