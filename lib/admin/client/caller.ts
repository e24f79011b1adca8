import { formatAddress, type Address } from '../../core/address.js';
import type { Env, TlsOptions } from '../../core/env.js';
import type { Timer } from '../../util/clock.js';
import { messageOf, QuorateError, type ErrorCode } from '../../core/errors.js';
import { MAX_FRAME_BODY_BYTES } from '../../wire/frame.js';
import { agreedVersion, controlFrame, VERSIONS, type Hello } from '../../wire/handshake.js';
import { connectAsOperator } from '../../wire/operator-connection.js';
import { outcomeSchema, parseJson, readReply, Reply, type Request } from '../protocol/protocol.js';

export interface Caller {
  readonly env: Pick<Env, 'clock' | 'network'>;
  /** Tried in turn. With none, the connection is plain. */
  readonly credentials: readonly TlsOptions[];
  /** How long a member may stay silent. */
  readonly timeoutMs: number;
}

/** Takes a piece of a long reply. Nothing more is read until it has resolved. */
export type Sink = (bytes: Buffer) => Promise<void>;

/** What answers there does not take us in, and other credentials may help. */
class TurnedAway extends QuorateError {}

function turnedAway(place: string, tls: TlsOptions | undefined): TurnedAway {
  const why = !tls
    ? 'hung up without a greeting. If the cluster has a secret, give it in QUORATE_SECRET or with --secret-file. If it has certificates, give --tls-cert, --tls-key and --tls-ca'
    : tls.sharedKeys
      ? 'did not accept the secret. It has another secret, or certificates, or neither. Give what its members have, and check that this is the port that they use among themselves'
      : 'did not accept the certificate, or has one that the authority did not sign. Give what its members have';
  return new TurnedAway('NOT_CONNECTED', `${place} ${why}.`);
}

const changesSomething = (request: Request): boolean =>
  request.command === 'force' ? request.acceptDataLoss : !['status', 'backup'].includes(request.command);

function attempt(
  { env, timeoutMs }: Caller,
  address: Address,
  request: Request,
  tls: TlsOptions | undefined,
  sink: Sink | undefined,
): Promise<unknown> {
  const place = formatAddress(address);
  return new Promise((resolve, reject) => {
    let isGreeted = false;
    let hasEnded = false;
    let silence: Timer | undefined;
    let sunk = Promise.resolve();

    function end(error: Error | undefined, result?: unknown): void {
      if (hasEnded) return;
      hasEnded = true;
      silence?.cancel();
      connection.close();
      sunk.then(() => (error ? reject(error) : resolve(result)), reject);
    }

    /** The request leaves with the greeting's arrival: before that nothing was done, and after it anything may be. */
    function lose(code: ErrorCode, message: string): void {
      end(
        changesSomething(request) && isGreeted
          ? new QuorateError('OUTCOME_UNKNOWN', `${message} The change may be made: look at status().`)
          : new QuorateError(code, message),
      );
    }

    function listen(): void {
      if (hasEnded) return;
      silence?.cancel();
      silence = env.clock.after(timeoutMs, () => lose('TIMEOUT', `${place} was silent for ${timeoutMs} ms.`));
    }

    const garbled = (): void =>
      lose('NOT_CONNECTED', `${place} does not answer as a member does. Give a member's own port.`);

    function greet(hello: Hello): void {
      isGreeted = agreedVersion(hello) !== undefined;
      if (isGreeted)
        return void connection.write(controlFrame({ type: 'request', text: JSON.stringify(request) }));
      const versions = `wire versions ${hello.oldest} to ${hello.newest}, and this release ${VERSIONS.oldest} to ${VERSIONS.newest}`;
      lose('NOT_CONNECTED', `${place} speaks ${versions}. Upgrade the older of the two.`);
    }

    function take(bytes: Buffer, into: Sink): void {
      // A slow disk here is no silence of the member's.
      silence?.cancel();
      connection.setPaused(true);
      const last = (sunk = sunk.then(() => into(bytes)));
      last.then(() => {
        if (last !== sunk || hasEnded) return;
        listen();
        connection.setPaused(false);
      }, end);
    }

    function read(body: Buffer): void {
      if (hasEnded) return;
      const { kind, bytes } = readReply(body);
      if (kind === Reply.data && sink) return take(bytes, sink);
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
        heard: listen,
        hello: (hello) => hasEnded || greet(hello),
        frame: read,
        garbled: (wantsTls) => (wantsTls ? end(turnedAway(place, tls)) : garbled()),
        closed(cause, error) {
          if (isGreeted) lose('NOT_CONNECTED', `${place} hung up before it had answered.`);
          else if (cause === 'refused') lose('NOT_CONNECTED', `Nothing listens at ${place}.`);
          else if (cause === 'failed') lose('NOT_CONNECTED', `Cannot reach ${place}: ${messageOf(error)}.`);
          else end(turnedAway(place, tls));
        },
      },
    );
    listen();
  });
}

/** Puts one request to the member at an address, and resolves to its result. */
export async function call(
  caller: Caller,
  address: Address,
  request: Request,
  sink?: Sink,
): Promise<unknown> {
  const [tls, ...credentials] = caller.credentials;
  try {
    return await attempt(caller, address, request, tls, sink);
  } catch (error) {
    if (!(error instanceof TurnedAway) || credentials.length === 0) throw error;
    return call({ ...caller, credentials }, address, request, sink);
  }
}
