import { scaled, WINDOW, withJobs, withOptions, withStore } from './breakage.js';

// Canaries for dating arrivals, in the form of those in canaries.js.

/** Edits the round trips in the record before each update. */
const withTrips = (edit) =>
  withStore((store) => ({
    open(id, codec) {
      const cell = store.open(id, codec);
      const update = cell.update.bind(cell);
      cell.update = (change) =>
        update((record, reading) => {
          if (record?.roundTrips) edit(record.roundTrips);
          return change(record, reading);
        });
      return cell;
    },
  }));

const neverTimed = withJobs((job) => ({
  attempt(permit) {
    const arrived = permit.arrived.bind(permit);
    return job.attempt(Object.assign(permit, { arrived: () => arrived(false) }));
  },
}));

const isStored = ({ network, store }) => network && store.kind !== 'memory';
const hasNearer = (scenario) =>
  isStored(scenario) && scenario.processes.some(({ wayMs }) => wayMs < scenario.processes[0].wayMs);

export const NETWORK_CANARIES = [
  ['a late packet is not waited for', 'link', neverTimed, ({ network }) => network?.lossShare > 0],
  [
    'a new process takes a head start',
    'link',
    withTrips(({ periods: [current] }) => {
      current.flows = new Proxy({}, { get: (_, flow) => (flow === 'toJSON' ? undefined : 3) });
    }),
    hasNearer,
  ],
  [
    'a head start is taken on calls that were not dated',
    'link',
    withTrips((trips) => Object.assign(trips, { datedAfterMs: 0 })),
    (scenario) => isStored(scenario) && scenario.calls.some(({ route }) => route === undefined),
  ],
  [
    'the floor forgets the quickest answers',
    'link',
    withTrips(({ periods }) => {
      for (const period of periods) period.quickestMs = period.quickestMs.map(() => period.slowestMs);
    }),
    (scenario) => isStored(scenario) && scenario.network.jitterMs > 1,
  ],
  [
    'the margin of a call with no answer leaves out the jitter',
    'link',
    withTrips(({ periods }) => {
      for (const period of periods) period.slowestMs = 0;
    }),
    (scenario) => isStored(scenario) && scenario.network.jitterMs > 1,
  ],
  [
    'windows are 10% long where timed calls stall',
    'idle',
    scaled(WINDOW, 1.1),
    ({ network, stallChance }) => network && stallChance > 0,
  ],
  [
    'a steady link pays the whole margin',
    'steady link',
    withOptions(() => ({ margin: 50 })),
    ({ network }) => network?.isSteady,
  ],
];
