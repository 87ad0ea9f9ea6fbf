/** Time as a limiter sees it. `paceline/testing` has a manual one. */
export interface Clock {
  /** Milliseconds on a clock that never runs backward. */
  now(): number;
  /**
   * Calls `wake` after about `delayMs`, which is at most 2³¹ − 1. Returns a function that cancels it.
   * With `keepAlive` false, the timer should not keep the process from exiting.
   */
  after(delayMs: number, wake: () => void, keepAlive?: boolean): () => void;
}
