import { inCommandTerms } from '../../admin/client/command-terms.js';
import { messageOf, QuorateError, type ErrorCode } from '../../core/errors.js';
import { printable, printableJson } from '../../util/printable.js';

/** 1 is any other failure, and 0 success. Those of `lock` are high, to stay apart from its command's. */
export const EXIT = {
  unhealthy: 2,
  outcomeUnknown: 3,
  notFound: 4,
  compacted: 5,
  lockTaken: 75,
  lockLost: 76,
  noSuchCommand: 127,
} as const;

const EXIT_BY_CODE: Partial<Record<ErrorCode, number>> = {
  OUTCOME_UNKNOWN: EXIT.outcomeUnknown,
  COMPACTED: EXIT.compacted,
  LOCK_LOST: EXIT.lockLost,
};

/** An error with an exit code of its own. */
export class ExitError extends QuorateError {
  constructor(
    readonly exitCode: number,
    code: ErrorCode,
    message: string,
  ) {
    super(code, message);
  }
}

export interface Result {
  readonly json: unknown;
  readonly lines: readonly string[];
  readonly exitCode?: number;
}

/** A line that parses to the value, and that no value can break out of. */
export const jsonLine = (value: unknown): string => printable(JSON.stringify(value));

/** Runs a command, prints how it ended, and sets the exit code. */
export const runAndReport = (flags: { json?: boolean }, work: () => Promise<Result>): Promise<void> =>
  reportFailure(flags, async () => {
    const result = await work();
    console.log(flags.json ? printableJson(result.json) : result.lines.map(printable).join('\n'));
    process.exitCode = result.exitCode;
  });

/** Runs a command that prints its own result. */
export async function reportFailure(
  { json }: { json?: boolean },
  work: () => Promise<void>,
  toJson: (value: object) => string = printableJson,
): Promise<void> {
  try {
    await work();
  } catch (error) {
    const code = error instanceof QuorateError ? error.code : undefined;
    const message = inCommandTerms(messageOf(error));
    if (json) console.log(toJson({ error: { code, message } }));
    else console.error(printable(code ? `${message} (${code})` : message));
    process.exitCode = error instanceof ExitError ? error.exitCode : ((code && EXIT_BY_CODE[code]) ?? 1);
  }
}

export function table(rows: readonly (readonly (string | number | undefined)[])[]): string[] {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell ?? '-'))));
  const widthOf = (column: number): number => Math.max(...cells.map((row) => row[column]?.length ?? 0));
  return cells.map((row) =>
    row
      .map((cell, column) => cell.padEnd(widthOf(column)))
      .join('  ')
      .trimEnd(),
  );
}
