import type { Logger } from '../core/env.js';

/** A line that a simulated member has logged. */
export interface LogLine {
  /** When it was logged, in virtual milliseconds. */
  readonly time: number;
  /** Its level. Only `info`, `warn` and `error` lines are kept. */
  readonly level: keyof Omit<Logger, 'child' | 'isLevelEnabled'>;
  /** Its text. */
  readonly message: string;
  /** Its fields. They include `member`, and `layer` if a layer wrote the line. */
  readonly fields: Readonly<Record<string, unknown>>;
}

/** Keeps lines of level `info` and above, instead of printing them. */
export function recordingLogger(now: () => number, lines: LogLine[], bindings: object = {}): Logger {
  const method = (level: LogLine['level']) => (fields: object, message: string) =>
    void lines.push({ time: now(), level, message, fields: { ...bindings, ...fields } });
  return {
    trace: () => undefined,
    debug: () => undefined,
    info: method('info'),
    warn: method('warn'),
    error: method('error'),
    child: (more) => recordingLogger(now, lines, { ...bindings, ...more }),
  };
}
