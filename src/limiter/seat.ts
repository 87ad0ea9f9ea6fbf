import { decodeRecord, encodeRecord } from '../core/codec.js';
import { declare } from '../core/ledger.js';
import type { Limit } from '../core/limits.js';
import { dateTurns, isDated } from '../core/line.js';
import { declareHolding, holdsAnything, LEASE_MS, RENEW_MS, remove } from '../core/members.js';

import { emptyHolding, type Holding, type Member, newRecord, type QuotaRecord } from '../core/record.js';
import { advance, keepUntilMs, noteDebts, refresh } from '../core/upkeep.js';
import type { Cell, Codec, Reading, RecordId, Write } from '../stores/store.js';
import type { Context } from './context.js';
import { type Edit, type Note, Notes, noteOf } from './notes.js';
import { recover } from './recovery.js';
import { uniqueId } from './runtime.js';
import type { LimiterEvent } from './types.js';

export const RECORD_CODEC: Codec<QuotaRecord> = { encode: encodeRecord, decode: decodeRecord };

/** So that `status` still shows a quota that was used a moment ago. Keys are too many for that. */
const NAMED_KEEP_MS = 60_000;

const textsByLimits = new WeakMap<readonly Limit[], string[]>();

/** One list for all the keys that have these limits. */
function textsOf(limits: readonly Limit[]): string[] {
  const texts = textsByLimits.get(limits) ?? limits.map(({ text }) => text);
  textsByLimits.set(limits, texts);
  return texts;
}

/** Decides on an up-to-date record, as part of an update. Returns whether it changed anything. */
export type Decide = (record: QuotaRecord, member: Member, nowMs: number) => boolean;

/** The record as an update left it. */
export interface View {
  record: QuotaRecord;
  member: Member;
  nowMs: number;
  /** The limiter's own clock, read no earlier than `nowMs`. */
  localMs: number;
}

interface Attempt extends View {
  notes: number;
  generation: number;
  /** The record had stopped counting what this member holds. */
  lapsed: boolean;
  warning: LimiterEvent | undefined;
}

/** One limiter's membership of one record: what it holds, what it has to tell, and the last copy it saw. */
export class Seat {
  readonly id = uniqueId();
  readonly holding: Holding = emptyHolding();
  readonly notes: Notes;
  view: View | undefined;
  /** Rises whenever permits that were granted and not yet used have to be asked for again. */
  generation = 0;
  limits: readonly Limit[] = [];
  texts: string[] = [];
  /** The member is taken out of the record at the next update. */
  leaving = false;
  /** The store's clock, where the record is a live object that notes go into at once. */
  readonly liveNow: (() => number) | undefined;

  readonly #context: Context;
  readonly #recordId: RecordId;
  #cell: Cell<QuotaRecord> | undefined;
  /** In memory, a key's record is sure to stay only while someone holds or waits there. */
  #isKeptLive = false;
  #editedLive = false;
  #looking = false;
  /** In memory the record shares `holding` between updates, so news is measured against this copy. */
  #declared: Holding | undefined;
  #revision = 0;
  /** A record that is gone before this was lost; after it, it may have expired. */
  #expectedUntilMs = -Infinity;
  #address: string | undefined;
  #addressAgainMs = -Infinity;

  constructor(context: Context, key: string | undefined, limits: readonly Limit[]) {
    this.#context = context;
    this.notes = new Notes(context.clock);
    this.#recordId = { name: context.settings.name ?? '', key };
    this.liveNow = context.liveNow;
    this.setLimits(limits);
  }

  get cell(): Cell<QuotaRecord> {
    this.#cell ??= this.#context.store.open(this.#recordId, RECORD_CODEC);
    return this.#cell;
  }

  /** The last update's view, if its record is a live object that has been told everything. */
  get live(): View | undefined {
    return this.#isKeptLive && this.notes.size === 0 ? this.view : undefined;
  }

  get isLiveAndAlone(): boolean {
    const { live } = this;
    return live !== undefined && live.record.members.length === 1 && live.record.members[0] === live.member;
  }

  /** Until when, on the limiter's clock, its copy could be needed to put a lost record back. */
  get usefulUntilMs(): number {
    return this.view ? this.view.localMs + this.#expectedUntilMs - this.view.nowMs : -Infinity;
  }

  setLimits(limits: readonly Limit[]): void {
    this.limits = limits;
    this.texts = textsOf(limits);
  }

  /** Tells the record something that needs no reply. */
  tell(edit: Edit): void {
    this.note(noteOf(edit));
  }

  note(note: Note, dated = true): void {
    const { live } = this;
    if (live && this.liveNow) {
      const { record } = live;
      const nowMs = this.liveNow();
      // Stamps are whole milliseconds, so nothing can fall due within one.
      if (nowMs >= record.atMs + 1) advance(record, nowMs);
      note.edit(record, Math.ceil(nowMs), nowMs);
      this.#editedLive = true;
    } else this.notes.post(note, dated);
  }

  /** One atomic update: tells the record all there is to tell, then lets `decide` act on it. */
  update(decide: Decide, committed: (view: View) => void): void | Promise<void> {
    const { clock, store } = this.#context;
    const startMs = clock.now();
    if (store.presence && startMs >= this.#addressAgainMs && !this.leaving) {
      this.#address = store.presence.address();
      this.#addressAgainMs = startMs + RENEW_MS;
    }
    let last: Attempt;
    const result = this.cell.update((stored, reading) => {
      const [attempt, write] = this.#attempt(stored, reading, startMs, decide);
      last = attempt;
      return write;
    });
    const commit = (): void => this.#commit(last, committed);
    return result ? result.then(commit) : commit();
  }

  /** Reads the record aside from any update, and withdraws the unused permits if it is paused. */
  async lookForPause(): Promise<void> {
    if (this.#looking) return;
    this.#looking = true;
    try {
      const { record, nowMs } = await this.cell.read();
      if (record?.pauses?.some(({ untilMs }) => untilMs > nowMs)) this.generation++;
    } catch {
      // The permits stand, and the next update meets the same fault.
    }
    this.#looking = false;
  }

  close(): void {
    this.#cell?.close();
    this.#cell = undefined;
  }

  #attempt(
    stored: QuotaRecord | undefined,
    reading: Reading,
    startMs: number,
    decide: Decide,
  ): [Attempt, Write<QuotaRecord> | undefined] {
    const { nowMs } = reading;
    const localMs = this.#context.clock.now();
    const record = stored ?? newRecord(uniqueId(), nowMs);
    const copy = this.#lostCopy(record, reading);
    const damaged = copy !== undefined || reading.setAside !== undefined;
    const warning = damaged ? recover(this.#context, record, copy, reading) : undefined;
    const known = record.members.find(({ id }) => id === this.id);
    const member = known ?? this.#join(record);
    const lapsed = !known || known.lapsed === true;
    let changed =
      lapsed ||
      warning !== undefined ||
      this.#editedLive ||
      (member.limits !== this.texts && member.limits.join() !== this.texts.join());
    member.limits = this.texts;
    changed = declare(record, this.limits, nowMs) || changed;
    refresh(record, this.id, nowMs);

    if (this.notes.apply(record, member, reading, [startMs, localMs])) {
      changed = true;
      advance(record, nowMs);
    }
    if (known) member.holding = this.#declared ?? member.holding;
    changed = declareHolding(record, member, this.holding) || changed;
    changed = decide(record, member, nowMs) || changed;
    if (this.leaving) remove(record, this.id, nowMs + reading.slackMs);
    const othersWait = record.members.some((other) => other.place && other !== member);
    // In memory, a member that waits alone has nobody to be late for.
    const inLine = othersWait || (member.place !== undefined && !this.liveNow);
    if (inLine && (changed || !isDated(record, nowMs))) changed = dateTurns(record, nowMs) || changed;

    const holds = holdsAnything(member.holding);
    // A waiter has less to lose than a holder, and there may be many.
    const renewMs = holds ? RENEW_MS / 2 : member.place ? LEASE_MS / 3 : Infinity;
    // A renewal alone lets nobody go, so it wakes nobody.
    const notify = othersWait && (changed || this.leaving);
    changed ||= this.leaving || nowMs - (member.seenAtMs ?? nowMs) >= renewMs;
    const { generation } = this;
    const attempt = {
      record,
      member,
      nowMs,
      localMs,
      notes: this.notes.size,
      generation,
      lapsed,
      warning,
    };
    if (!changed) return [attempt, undefined];

    record.revision++;
    member.lapsed = undefined;
    member.address = this.#address;
    member.heldSinceMs = holds ? (member.heldSinceMs ?? Math.floor(nowMs)) : undefined;
    if (!this.#context.store.inMemory) member.seenAtMs = Math.floor(nowMs);
    noteDebts(record, nowMs + (this.#recordId.key === undefined ? NAMED_KEEP_MS : 1));
    return [attempt, { record, keepMs: Math.ceil(keepUntilMs(record, nowMs) - nowMs), notify }];
  }

  /** The last copy seen, if `record` is not what became of it. */
  #lostCopy(record: QuotaRecord, { nowMs, slackMs }: Reading): QuotaRecord | undefined {
    const copy = this.view?.record;
    const lost =
      copy?.epoch === record.epoch
        ? record.revision < this.#revision
        : nowMs + slackMs < this.#expectedUntilMs;
    return lost ? copy : undefined;
  }

  #join(record: QuotaRecord): Member {
    const { identity, settings } = this.#context;
    const member: Member = {
      id: this.id,
      pid: identity.pid,
      label: identity.label,
      seenAtMs: undefined,
      address: undefined,
      marginMs: settings.margins.lost,
      limits: this.texts,
      notes: this.notes.stored,
      holding: emptyHolding(),
      heldSinceMs: undefined,
      lapsed: undefined,
      place: undefined,
    };
    record.members = record.members.length > 0 ? [...record.members, member] : [member];
    return member;
  }

  #commit(attempt: Attempt, committed: (view: View) => void): void {
    const { record, member, warning } = attempt;
    const paused = record.pauses !== undefined || record.incident !== this.view?.record.incident;
    const overtaken = attempt.generation !== this.generation;
    if (attempt.lapsed || paused) this.generation++;
    if (warning) this.#addressAgainMs = -Infinity;
    this.view = attempt;
    this.leaving &&= record.members.includes(member);
    this.#editedLive = false;
    this.#revision = record.revision;
    const leaseEndMs = holdsAnything(member.holding) ? (member.seenAtMs ?? -Infinity) + LEASE_MS : -Infinity;
    this.#expectedUntilMs = Math.max(record.owedUntilMs, leaseEndMs);
    const receipts = this.notes.take(attempt.notes);
    if (this.liveNow) {
      this.#isKeptLive =
        this.#recordId.key === undefined || member.place !== undefined || holdsAnything(member.holding);
      this.#declared = member.holding;
      member.holding = this.holding;
    }
    committed(attempt);
    // What was heard while the store was being asked applies to the permits that it has just granted.
    if (overtaken) this.generation++;
    for (const { done } of receipts) done();
    if (warning) this.#context.emit(warning);
  }
}
