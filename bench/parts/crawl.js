// The crawl of 50,000 hosts on the file store.
import { NEARLY_EMPTY } from '../../test/sharing/crawl.js';
import { callAlone } from '../../test/support/crew.js';
import { target, whole, withDir } from '../tools.js';

const SCENARIO = new URL('../../test/sharing/crawl.js', import.meta.url);

export const measure = () =>
  withDir((store) =>
    callAlone(SCENARIO, 'crawl', { hosts: 50_000, calls: 1, workMs: 5, store, patienceMs: 600_000 }),
  );

export function tables({ visits, ms, shortGaps, openFiles, entriesLeft, tidyMs }) {
  const left = `${whole(entriesLeft)} after ${whole(tidyMs / 1000)} s`;
  return [
    [
      target('Calls finished', `${whole(visits)} in ${whole(ms / 1000)} s`, 'all', visits === 50_000),
      target('Short gaps', shortGaps, '0', shortGaps === 0),
      target('Most open files', openFiles, 'under 128', openFiles < 128),
      target('Files and directories left', left, `at most ${NEARLY_EMPTY}`, entriesLeft <= NEARLY_EMPTY),
    ],
  ];
}
