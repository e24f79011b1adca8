import { formatAddress, type Address } from '../../core/address.js';
import type { ConnectionEvents, Env, TlsOptions } from '../../core/env.js';
import type { Timer } from '../../util/clock.js';
import { QuorateError, type ErrorCode } from '../../core/errors.js';
import { MAX_FRAME_BODY_BYTES } from '../../wire/frame.js';
import { agreedVersion, controlFrame, VERSIONS, type Hello } from '../../wire/handshake.js';
import { connectAsOperator, whyNotGreeted } from '../../wire/operator-connection.js';
import { outcomeSchema, parseJson, readReply, Reply, type Request } from '../protocol/protocol.js';

/** How a tool connects to members. */
export interface CallSettings {
  readonly env: Pick<Env, 'clock' | 'network'>;
  /** Tried in turn. With none, the connection is plain. */
  readonly credentials: readonly TlsOptions[];
  /** How long a member may stay silent. */
  readonly timeoutMs: number;
}

/** A timer that is later than this shows that the caller's own event loop was blocked. */
const BLOCKED_MS = 100;

/** Takes a piece of a long reply. Nothing more is read until it has resolved. */
export type Sink = (bytes: Buffer) => Promise<void>;

/** The other side refused the connection's credentials, so the next ones are worth a try. */
class CredentialsRefused extends QuorateError {}

/** The address refused the connection. */
export class NothingListens extends QuorateError {}

const HOW_TO_GIVE =
  'This command takes a secret in QUORATE_SECRET or with --secret-file, and certificates with --tls-cert, --tls-key and --tls-ca.';

const changesSomething = (request: Request): boolean =>
  request.command === 'force' ? request.acceptDataLoss : !['status', 'backup'].includes(request.command);

function attempt(
  { env, timeoutMs }: CallSettings,
  address: Address,
  request: Request,
  tls: TlsOptions | undefined,
  sink: Sink | undefined,
): Promise<unknown> {
  const hostPort = formatAddress(address);
  return new Promise((resolve, reject) => {
    let hasHello = false;
    let hasEnded = false;
    let timer: Timer | undefined;
    let written = Promise.resolve();

    function end(error: Error | undefined, result?: unknown): void {
      if (hasEnded) return;
      hasEnded = true;
      timer?.cancel();
      connection.close();
      written.then(() => (error ? reject(error) : resolve(result)), reject);
    }

    /** The request is sent when the member's hello arrives. From then on, a failure leaves the outcome unknown. */
    function fail(code: ErrorCode, message: string): void {
      end(
        changesSomething(request) && hasHello
          ? new QuorateError('OUTCOME_UNKNOWN', `${message} The change may be made: look at status().`)
          : new QuorateError(code, message),
      );
    }

    function restartTimeout(): void {
      if (hasEnded) return;
      timer?.cancel();
      const giveUp = (): void =>
        fail(
          'TIMEOUT',
          `${hostPort} was silent for ${timeoutMs} ms.${hasHello ? '' : ` ${connection.whySilent()}`}`,
        );
      const dueAt = env.clock.now() + timeoutMs;
      timer = env.clock.after(timeoutMs, () => {
        // Timers run before sockets are read, so after a block the answer may be waiting.
        if (env.clock.now() - dueAt > BLOCKED_MS) timer = env.clock.after(timeoutMs, giveUp);
        else giveUp();
      });
    }

    const garbled = (): void =>
      fail('NOT_CONNECTED', `${hostPort} does not answer as a member does. Give a member's own port.`);

    function ungreeted(...[cause, error]: Parameters<ConnectionEvents['closed']>): void {
      const message = `Cannot reach ${hostPort}. ${whyNotGreeted(address, tls, env.clock.wallTime(), cause, error).reason}`;
      if (cause === 'refused') end(new NothingListens('NOT_CONNECTED', message));
      else if (cause === 'failed') fail('NOT_CONNECTED', message);
      else end(new CredentialsRefused('NOT_CONNECTED', tls ? message : `${message} ${HOW_TO_GIVE}`));
    }

    function onHello(hello: Hello): void {
      hasHello = agreedVersion(hello) !== undefined;
      if (hasHello)
        return void connection.write(controlFrame({ type: 'request', text: JSON.stringify(request) }));
      const versions = `wire versions ${hello.oldest} to ${hello.newest}, and this release ${VERSIONS.oldest} to ${VERSIONS.newest}`;
      fail('NOT_CONNECTED', `${hostPort} speaks ${versions}. Upgrade the older of the two.`);
    }

    function onData(bytes: Buffer, into: Sink): void {
      // The time that the sink takes does not count towards the member's timeout.
      timer?.cancel();
      connection.setPaused(true);
      const last = (written = written.then(() => into(bytes)));
      last.then(() => {
        if (last !== written || hasEnded) return;
        restartTimeout();
        connection.setPaused(false);
      }, end);
    }

    function onFrame(body: Buffer): void {
      if (hasEnded) return;
      const { kind, bytes } = readReply(body);
      if (kind === Reply.data && sink) return onData(bytes, sink);
      const outcome = kind === Reply.outcome && parseJson(outcomeSchema, bytes.toString());
      if (!outcome) return garbled();
      const { error, result } = outcome;
      end(error && new QuorateError(error.code as ErrorCode, error.message), result);
    }

    const connection = connectAsOperator(
      env.network,
      address,
      { tls, maxFrameBytes: MAX_FRAME_BODY_BYTES },
      {
        heard: restartTimeout,
        hello: (hello) => hasEnded || onHello(hello),
        frame: onFrame,
        garbled: (wantsTls) => (wantsTls ? ungreeted('ended') : garbled()),
        closed(cause, error) {
          if (hasHello) fail('NOT_CONNECTED', `${hostPort} hung up before it had answered.`);
          else ungreeted(cause, error);
        },
      },
    );
    restartTimeout();
  });
}

/** Sends one request to the member at an address, and resolves to its result. */
export async function call(
  settings: CallSettings,
  address: Address,
  request: Request,
  sink?: Sink,
): Promise<unknown> {
  const [tls, ...credentials] = settings.credentials;
  try {
    return await attempt(settings, address, request, tls, sink);
  } catch (error) {
    if (!(error instanceof CredentialsRefused) || credentials.length === 0) throw error;
    return call({ ...settings, credentials }, address, request, sink);
  }
}
