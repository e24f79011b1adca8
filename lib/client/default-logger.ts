import type { Logger } from '../core/env.js';
import { withSpareDescriptor } from '../runtime/descriptors.js';
import { stderrLogger } from '../runtime/env.js';

const ignore = (): void => undefined;

/** Writes warnings and errors to stderr. It loads pino for its first line, since most scripts never log one. */
export function defaultLogger(bindings: Record<string, string> = {}): Logger {
  let logger: Logger | undefined;
  const loaded = (): Logger => (logger ??= withSpareDescriptor(() => stderrLogger('warn').child(bindings)));
  return {
    trace: ignore,
    debug: ignore,
    info: ignore,
    warn: (fields, message) => loaded().warn(fields, message),
    error: (fields, message) => loaded().error(fields, message),
    child: (more) => defaultLogger({ ...bindings, ...more }),
  };
}
