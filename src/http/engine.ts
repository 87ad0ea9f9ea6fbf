// What the command line needs of the layers below, without the weight of the package's root entry.
export { formatDuration, parseDuration } from '../core/duration.js';
export { explainWait, findPacelineError, show } from '../core/errors.js';
export { engineOf, type JobPermit, type Outcome } from '../limiter/job.js';
export { createLimiter } from '../limiter/limiter.js';
export type { LimiterEvent, LimiterOptions } from '../limiter/types.js';
