import { messageOf, QuorateError, type ErrorCode } from './errors.js';

/* What the errors of Node and of the system mean to an operator. Each text is whole sentences, and ends with the cure. */

export const codeOf = (error: unknown): string => {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === 'string' ? code : '';
};

const NO_MEMORY = 'The process is out of memory. Give it more, or find what uses it up.';

const HOST_LIMITS: Readonly<Record<string, string>> = {
  EMFILE:
    'The process has no file descriptor left. Raise the limit on file descriptors ("ulimit -n"), or find what holds them.',
  ENFILE:
    'The system has no file descriptor left. Raise its limit on file descriptors (fs.file-max on Linux), or find what holds them.',
  ENOMEM: NO_MEMORY,
  ERR_MEMORY_ALLOCATION_FAILED: NO_MEMORY,
  ERR_WORKER_OUT_OF_MEMORY: NO_MEMORY,
};

const PERMISSION_FLAGS: Readonly<Record<string, string>> = {
  FileSystemRead: '--allow-fs-read',
  FileSystemWrite: '--allow-fs-write',
  ChildProcess: '--allow-child-process',
  WorkerThreads: '--allow-worker',
  Net: '--allow-net',
};

function describeDenial({ permission = '', resource }: { permission?: string; resource?: string }): string {
  const flag = PERMISSION_FLAGS[permission];
  const cure = flag
    ? `Start Node with ${flag}${resource && permission.startsWith('File') ? ` for ${resource}` : ''}.`
    : 'Grant the permission, or start Node without that model.';
  return `Node's permission model forbids it. ${cure}`;
}

/** Undefined unless Node or the system denied the process something. Any call can fail so, whatever it was about. */
export function describeHostLimit(error: unknown): string | undefined {
  if (typeof error !== 'object' || !error) return undefined;
  const { name, message, cause } = error as Partial<Error>;
  if (codeOf(error) === 'ERR_ACCESS_DENIED') return describeDenial(error);
  if (name === 'EvalError')
    return 'Quorate compiles its encoders at run time, and this process forbids code generation. Start Node without --disallow-code-generation-from-strings, which may be in NODE_OPTIONS.';
  // V8 gives this error no code.
  if (name === 'RangeError' && message?.includes('allocation failed')) return NO_MEMORY;
  return HOST_LIMITS[codeOf(error)] ?? HOST_LIMITS[codeOf(cause)];
}

/** The error's own message, and then `cure`, unless a limit of the host is the true cause. */
export const explain = (error: unknown, cure = ''): string =>
  `${messageOf(error).replace(/[.\s]*$/, '.')} ${describeHostLimit(error) ?? cure}`.trimEnd();

const NO_PERMISSION =
  "This user lacks permission. Correct the path's owner or mode, or run as its owner. On Kubernetes, set fsGroup.";

const FILE_CAUSES: Readonly<Record<string, string>> = {
  ENOSPC: 'The disk is full, or has no inode left. Free some space, or enlarge it.',
  EDQUOT: "This user's disk quota is used up. Free some space, or raise the quota.",
  EFBIG: 'A file has reached the largest size allowed. Raise the limit ("ulimit -f").',
  EROFS:
    'The file system is read-only. Choose a writable one, or mount it for writing. If it was writable before, check the disk.',
  EACCES: NO_PERMISSION,
  EPERM: `${NO_PERMISSION} A security policy, or a file that is marked immutable, has the same effect.`,
  ENOENT:
    'A file or folder is missing. Check the path, that its volume is mounted, and that nothing removes it.',
  ENOTDIR: 'A part of the path is a file, and not a folder. Correct the path.',
  EEXIST: 'A file is in the way. Move it, or correct the path.',
  EISDIR: 'A folder is where a file should be. Move it, or correct the path.',
  ELOOP: 'The path has a loop of symbolic links. Correct it.',
  ENAMETOOLONG: 'The path is too long. Choose a shorter one.',
  EBUSY: 'Another program holds the file. Keep virus scanners and backup tools away from it.',
  ESTALE: 'The network file system has lost the file. Mount it again.',
  EIO: "The disk reports an I/O error. Check its health and the system's log.",
};

/** As `explain`, for a failed call on a file. */
export const explainFileError = (error: unknown): string => explain(error, FILE_CAUSES[codeOf(error)]);

/** As `explain`, for a port that cannot be had. `host` and `port` name the settings that chose it. */
export function explainListenError(error: unknown, settings: { host: string; port: string }): string {
  const notOurs = `That is not an address of this machine. Correct ${settings.host}.`;
  const cures: Record<string, string> = {
    EADDRINUSE: `Another process has it. Stop that one, or give each a ${settings.port} of its own.`,
    EADDRNOTAVAIL: notOurs,
    EAFNOSUPPORT: `This machine has IPv6 turned off. Correct ${settings.host}.`,
    EACCES: `The system does not let this user have it. Choose a ${settings.port} above 1023.`,
    ENOTFOUND: `There is no such name. Correct ${settings.host}.`,
    EAI_AGAIN: `The name server does not answer. Check it, or give ${settings.host} as an IP address.`,
  };
  return cures[codeOf(error)] ?? explain(error);
}

/**
 * Wraps what was thrown as `code`, or as `HOST_LIMIT` if that is the true cause. A `QuorateError` is returned as it is.
 * `what` begins the message, and `cure` ends it.
 */
export const failureOf = (code: ErrorCode, what: string, cause: unknown, cure?: string): QuorateError =>
  cause instanceof QuorateError
    ? cause
    : new QuorateError(describeHostLimit(cause) ? 'HOST_LIMIT' : code, `${what}: ${explain(cause, cure)}`, {
        cause,
      });

export const REPORT_BUG =
  'This is a bug in Quorate. Please report it, with the stack of this error and of its cause.';

/** The kinds of error that wrong code throws, and a failed system call never does. */
const isBug = (error: unknown): boolean =>
  ['TypeError', 'RangeError', 'ReferenceError', 'SyntaxError'].includes(
    (error as Error | undefined)?.name ?? '',
  );

/** As `failureOf`, for what was thrown while files were used. */
export const fileFailure = (what: string, cause: unknown): QuorateError =>
  isBug(cause)
    ? failureOf('INVARIANT_BROKEN', what, cause, REPORT_BUG)
    : failureOf('DISK_FAILED', what, cause, FILE_CAUSES[codeOf(cause)]);
