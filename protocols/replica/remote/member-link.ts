import { formatAddress, type Address } from '../../../lib/core/address.js';
import type { ConnectionEvents, Env, TlsOptions } from '../../../lib/core/env.js';
import type { BatchReader } from '../../../lib/wire/batch.js';
import {
  agreedVersion,
  CLIENT_REQUEST,
  controlFrame,
  VERSIONS,
  type Hello,
} from '../../../lib/wire/handshake.js';
import {
  connectAsOperator,
  whyNotGreeted,
  type Failure,
  type OperatorConnection,
} from '../../../lib/wire/operator-connection.js';
import {
  clientControl,
  memberControl,
  Tag,
  type ClientControl,
  type MemberControl,
} from '../common/client-messages.js';
import { EntryStream, readEntries } from '../common/entry-stream.js';
import { asSentences, whyFailed } from '../../../lib/wire/connection-failure.js';

/** The result of a command has no limit of its own, and cannot be refused. */
const MAX_FRAME_BYTES = 2 ** 30;
const NOT_A_MEMBER = "It does not answer as a member does. Give a member's own port.";

export interface LinkEvents {
  /** Why the member that has answered is not the one that is wanted, if it is not. */
  whyWrong(hello: Hello): string | undefined;
  control(control: Exclude<MemberControl, { type: 'refused' }>): void;
  /** False if the outcome is malformed, or answers nothing. */
  outcome(entry: BatchReader): boolean;
  failed(failure: Failure): void;
}

/** A client's connection to one member: the handshake, and the framing. */
export class MemberLink {
  readonly name: string;
  readonly output: EntryStream;
  hello: Hello | undefined;
  /** Counts the ticks in which nothing has arrived. */
  silentTicks = 0;
  /** A long frame is arriving, and all later answers wait behind it. */
  isMidFrame = false;
  readonly #socket: OperatorConnection;
  #isWelcome = false;
  #isClosed = false;

  constructor(
    { network, clock }: Pick<Env, 'network' | 'clock'>,
    address: Address,
    tls: TlsOptions | undefined,
    private readonly events: LinkEvents,
  ) {
    this.name = formatAddress(address);
    const whyUngreeted = (...how: Parameters<ConnectionEvents['closed']>): Failure =>
      whyNotGreeted(address, tls, clock.wallTime(), ...how);
    this.#socket = connectAsOperator(
      network,
      address,
      { tls, maxFrameBytes: MAX_FRAME_BYTES },
      {
        heard: () => {
          this.silentTicks = 0;
          this.isMidFrame = true;
        },
        hello: (hello) => this.#onHello(hello),
        frame: (body) => {
          this.isMidFrame = false;
          if (!readEntries(body, this.#take)) this.fail(NOT_A_MEMBER, true);
        },
        drain: () => this.output.drained(),
        garbled: (wantsTls) => this.fail(wantsTls ? whyUngreeted('ended').reason : NOT_A_MEMBER, true),
        closed: (cause, error) => {
          if (!this.hello) {
            const { reason, isDefinite } = whyUngreeted(cause, error);
            this.fail(reason, isDefinite);
          } else if (cause === 'failed') this.fail(asSentences(whyFailed(error)));
          else if (this.#isWelcome) this.fail('It hung up.');
          else this.fail('It hung up after its greeting. Its stack may have no REPLICA layer.');
        },
      },
    );
    this.output = new EntryStream(this.#socket);
  }

  /** In whole sentences, for a member that owes an answer. */
  get whySilent(): string {
    return this.hello ? 'It has greeted, and has not answered since.' : this.#socket.whySilent();
  }

  tell(control: ClientControl): void {
    this.output.add(Tag.control, clientControl.encode(control));
  }

  /** No event follows. */
  close(): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#socket.close();
  }

  fail(reason: string, isDefinite = false): void {
    if (this.#isClosed) return;
    this.close();
    this.events.failed({ reason, isDefinite });
  }

  #onHello(hello: Hello): void {
    if (this.#isClosed) return;
    const versions = `It speaks wire versions ${hello.oldest} to ${hello.newest}, and this release ${VERSIONS.oldest} to ${VERSIONS.newest}. Upgrade the older of the two.`;
    const wrong = agreedVersion(hello) === undefined ? versions : this.events.whyWrong(hello);
    if (wrong) return this.fail(wrong, true);
    this.hello = hello;
    this.#socket.write(controlFrame({ type: 'request', text: CLIENT_REQUEST }));
  }

  readonly #take = (entry: BatchReader): boolean => {
    if (this.#isClosed) return true;
    if (entry.tag !== Tag.control) return this.events.outcome(entry);
    const control = memberControl.decode(entry.batch, entry.start, entry.end);
    this.#isWelcome ||= control?.type === 'welcome';
    if (control?.type === 'refused') this.fail(control.reason);
    else if (control) this.events.control(control);
    return control !== undefined;
  };
}
