/** The signals that ask a program to end. */
export const STOP_SIGNALS: readonly NodeJS.Signals[] = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/** Calls `listener` on each of `signals`. Returns a function that stops listening. */
export function onSignals(
  signals: readonly NodeJS.Signals[],
  listener: (signal: NodeJS.Signals) => void,
): () => void {
  for (const signal of signals) process.on(signal, listener);
  return () => {
    for (const signal of signals) process.off(signal, listener);
  };
}

/** Makes this process end, once its output has drained, as a shell would report death by `signal`. */
export function exitAsKilledBy(signal: NodeJS.Signals): void {
  // Taken late, because most runs end without a signal.
  const { isatty } = process.getBuiltinModule('node:tty');
  process.exitCode = 128 + process.getBuiltinModule('node:os').constants.signals[signal];
  // After Ctrl-C, a shell leaves its loop only if the command really died of the signal.
  if (signal === 'SIGINT' && process.platform !== 'win32' && [0, 1, 2].some(isatty)) {
    process.once('exit', () => process.removeAllListeners(signal).kill(process.pid, signal));
  }
}
