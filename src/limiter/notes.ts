import type { Clock } from '../core/clock.js';
import type { Member, QuotaRecord } from '../core/record.js';
import type { Reading } from '../stores/store.js';

/** Applies something that happened at `stampMs` (never earlier than the truth). It may run more than once. */
export type Edit = (record: QuotaRecord, stampMs: number, nowMs: number) => void;

export interface Receipt {
  /** The note only reads, so it is no reason to write. */
  quiet?: boolean;
  /** Called once it is stored. */
  done(): void;
  /** Someone waits for it, and would rather hear of a store that is down than have it applied later. */
  fail?(error: unknown): void;
  maxWaitMs?: number | undefined;
}

/** Something that the record has to be told. */
export interface Note {
  edit: Edit;
  receipt?: Receipt | undefined;
  /** When it happened: by the limiter's clock once it is posted, and by the store's once it is applied. */
  localMs: number | undefined;
  stampMs: number | undefined;
}

export function noteOf(edit: Edit, receipt?: Receipt): Note {
  return { edit, receipt, localMs: undefined, stampMs: undefined };
}

const VOID: Receipt = { quiet: true, done() {} };

/** What a member has yet to tell its record. Notes are numbered, so that none is applied twice. */
export class Notes {
  /** How many the record has taken in. */
  stored = 0;
  readonly #clock: Clock;
  readonly #notes: Note[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get size(): number {
    return this.#notes.length;
  }

  get isAwaited(): boolean {
    return this.#notes.some(({ receipt }) => receipt?.fail);
  }

  /** One that is not `dated` is stamped when it is applied, which is later and so safe. */
  post(note: Note, dated = true): void {
    if (dated) note.localMs = this.#clock.now();
    this.#notes.push(note);
  }

  /** Fails each awaited note for which `errorFor` gives an error. They keep their numbers, and do nothing. */
  failAwaited(errorFor: (sinceMs: number, deadlineMs: number) => unknown): void {
    for (const note of this.#notes) {
      const { receipt, localMs = 0 } = note;
      const error = receipt?.fail && errorFor(localMs, localMs + (receipt.maxWaitMs ?? Infinity));
      if (!error) continue;
      receipt?.fail?.(error);
      note.receipt = VOID;
      note.edit = () => {};
    }
  }

  /**
   * Returns whether any changed the record. The store's clock was read between two readings of the limiter's.
   */
  apply(
    record: QuotaRecord,
    member: Member,
    { nowMs, slackMs }: Reading,
    [beforeMs, afterMs]: [number, number],
  ): boolean {
    let changed = false;
    let number = this.stored;
    for (const note of this.#notes) {
      const quiet = note.receipt?.quiet === true;
      // A write whose reply was lost may have stored it already.
      if (++number <= member.notes && !quiet) continue;
      const { localMs = afterMs, stampMs = -Infinity } = note;
      // The first attempt's stamp is the sharpest, unless the store's clock has since proved it too early.
      const stands = stampMs >= nowMs - (afterMs - localMs);
      note.stampMs = stands ? stampMs : Math.ceil(nowMs + slackMs - Math.max(0, beforeMs - localMs));
      note.edit(record, note.stampMs, nowMs);
      changed ||= !quiet;
    }
    member.notes = number;
    return changed;
  }

  /** The first `count` have been stored. Returns the receipts to call. */
  take(count: number): Receipt[] {
    this.stored += count;
    const receipts: Receipt[] = [];
    for (const { receipt } of this.#notes.splice(0, count)) if (receipt) receipts.push(receipt);
    return receipts;
  }
}
