import { type JsonObject, parseObject } from './json.js';

const MAX_MEMBER_CHARS = 65_536;
// Inside a member's value only nesting matters, so a long array of numbers is passed over in one search.
const BETWEEN_MEMBERS = /["[\]{},]/g;
const IN_VALUE = /["[\]{}]/g;
const IN_STRING = /["\\]/g;

/**
 * Picks the small members out of a JSON object, or of each object in a JSON array, as its text passes.
 * `JSON.parse` would need all of an embeddings response in memory, and a general streaming parser
 * would convert each of its millions of numbers.
 */
export class MemberScanner {
  readonly #onMember: (member: JsonObject) => void;
  #depth = 0;
  /** 1 for an object, 2 for an array of objects; 0 until the first bracket. */
  #memberDepth = 0;
  #inString = false;
  /** 1 when the last text ended on a backslash. */
  #escapedChars = 0;
  /** The start of the member being read; `undefined` between objects, or when it grew too long. */
  #member: string | undefined;

  /** `onMember` is given each member as an object of its own, such as `{ usage: … }`. */
  constructor(onMember: (member: JsonObject) => void) {
    this.#onMember = onMember;
  }

  /** Whether the outermost bracket has been closed. */
  get complete(): boolean {
    return this.#memberDepth > 0 && this.#depth === 0;
  }

  feed(text: string): void {
    let memberStart = 0;
    let index = this.#escapedChars;
    for (;;) {
      const pattern = this.#inString
        ? IN_STRING
        : this.#depth > this.#memberDepth
          ? IN_VALUE
          : BETWEEN_MEMBERS;
      pattern.lastIndex = index;
      if (!pattern.test(text)) break;
      index = pattern.lastIndex;
      const mark = text[index - 1];
      if (mark === '\\') index++;
      else if (mark === '"') this.#inString = !this.#inString;
      else if (this.#step(mark)) {
        this.#keep(text.slice(memberStart, index - 1));
        const member = this.#member && parseObject(`{${this.#member}}`);
        if (member) this.#onMember(member);
        this.#member = mark === '{' || mark === ',' ? '' : undefined;
        memberStart = index;
      }
    }
    this.#escapedChars = Math.max(0, index - text.length);
    this.#keep(text.slice(memberStart));
  }

  /** Follows a bracket or comma, and tells whether a member begins or ends at it. */
  #step(mark: string | undefined): boolean {
    this.#memberDepth ||= mark === '[' ? 2 : 1;
    if (mark === '{' || mark === '[') return ++this.#depth === this.#memberDepth;
    return (mark === ',' ? this.#depth : this.#depth--) === this.#memberDepth;
  }

  #keep(text: string): void {
    if (this.#member === undefined) return;
    this.#member = this.#member.length + text.length > MAX_MEMBER_CHARS ? undefined : this.#member + text;
  }
}
