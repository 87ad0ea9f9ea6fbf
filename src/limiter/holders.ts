import type { Member } from '../core/record.js';
import type { Presence } from '../stores/store.js';

/** The ids of those `members` that are proven dead. */
export async function findDead(
  presence: Presence | undefined,
  members: readonly Member[],
): Promise<string[]> {
  const dead = await Promise.all(
    members.map(({ address }) => address !== undefined && presence?.isDead(address)),
  );
  return members.filter((_, i) => dead[i]).map(({ id }) => id);
}
