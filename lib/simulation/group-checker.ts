import assert from 'node:assert/strict';
import type { Member } from '../core/member.js';
import type { View } from '../core/view.js';
import type { Channel, ReceivedMessage } from '../index.js';

const NUMBER_BYTES = 4;

/** What one member saw in one view. */
interface Stay {
  readonly view: View;
  /** Each multicast as `sender id#number`, in the order of delivery. */
  readonly multicasts: string[];
}

interface Witness {
  readonly channel: Channel;
  readonly stays: Stay[];
  /** The last number sent on each stream: '' for multicasts, or a member's id. */
  readonly sent: Map<string, number>;
  /** By a member's id, the first number sent to it since it has been with us. From there on, all must arrive. */
  readonly owedFrom: Map<string, number>;
  readonly delivered: Map<string, Streak>;
}

/** The latest numbers that a stream has delivered without a gap. */
interface Streak {
  readonly sender: Member;
  readonly first: number;
  readonly last: number;
  /** Whether the sender has been with us ever since. */
  unbroken: boolean;
}

function payloadOf(number: number, bytes: number): Buffer {
  const payload = Buffer.alloc(Math.max(bytes, NUMBER_BYTES), `${number},`);
  payload.writeUInt32LE(number);
  return payload;
}

const idOf = ({ channel }: Witness): string => channel.status().self?.id ?? '';

function hasUnicastsOf(receiver: Witness, sender: Witness): boolean {
  const first = sender.owedFrom.get(idOf(receiver));
  if (first === undefined) return true;
  const streak = receiver.delivered.get(`unicast ${idOf(sender)}`);
  return streak !== undefined && streak.first <= first && streak.last === sender.sent.get(idOf(receiver));
}

const idsOf = (members: readonly Member[]): string[] => members.map(({ id }) => id);

/** Sends numbered messages, and checks what arrives against the guarantees of a group. */
export class GroupChecker {
  readonly #witnesses = new Map<Channel, Witness>();
  readonly #violations: string[] = [];

  /** Call it before the channel connects, or before anything is sent. All messages must come from `send`. */
  watch(channel: Channel): void {
    const witness: Witness = {
      channel,
      stays: [],
      sent: new Map(),
      owedFrom: new Map(),
      delivered: new Map(),
    };
    this.#witnesses.set(channel, witness);
    if (channel.view) this.#onView(witness, channel.view);
    channel.on('view', (view) => this.#onView(witness, view));
    channel.on('message', (message) => this.#onMessage(witness, message));
  }

  send(channel: Channel, { to, bytes = NUMBER_BYTES }: { to?: Member; bytes?: number } = {}): Promise<void> {
    const { sent, owedFrom } = this.#witnessOf(channel);
    const number = (sent.get(to?.id ?? '') ?? 0) + 1;
    sent.set(to?.id ?? '', number);
    if (to && !owedFrom.has(to.id)) owedFrom.set(to.id, number);
    return channel.send(payloadOf(number, bytes), to ? { to } : {});
  }

  /** How many multicasts the channel has delivered. */
  multicastsAt(channel: Channel): number {
    return this.#witnessOf(channel).stays.reduce((sum, { multicasts }) => sum + multicasts.length, 0);
  }

  /** Whether these members share a view, and each has all that they have sent in it, to all or to it alone. */
  isSettled(channels: readonly Channel[]): boolean {
    const witnesses = channels.map((channel) => this.#witnessOf(channel));
    const [first] = witnesses.map(({ stays }) => stays.at(-1));
    return witnesses.every((witness) => {
      const stay = witness.stays.at(-1);
      return (
        stay?.view.members.length === channels.length &&
        stay.view.id === first?.view.id &&
        stay.multicasts.length === first.multicasts.length &&
        witness.delivered.get(`multicast ${idOf(witness)}`)?.last === witness.sent.get('') &&
        witnesses.every((sender) => hasUnicastsOf(witness, sender))
      );
    });
  }

  /** Throws unless FIFO, view agreement and virtual synchrony have held so far, and if asked total order. */
  verify({ totalOrder = false } = {}): void {
    assert.ok(this.#violations.length === 0, this.#violations.slice(0, 10).join('\n'));
    const membersOfView = new Map<string, string[]>();
    const viewOfMulticast = new Map<string, string>();
    const places = new Map<string, string>();
    const cuts = new Map<string, string[]>();
    const origins = new Map<string, string | undefined>();
    const agree = <T>(known: Map<string, T>, key: string, value: T, what: string): void => {
      if (!known.has(key)) known.set(key, value);
      else if (known.get(key) !== value)
        assert.deepEqual(value, known.get(key), `Members disagree on ${what} ${key}.`);
    };

    for (const { stays } of this.#witnesses.values()) {
      stays.forEach(({ view, multicasts }, place) => {
        agree(membersOfView, view.id, idsOf(view.members), 'the members of view');
        for (const multicast of multicasts)
          agree(viewOfMulticast, multicast, view.id, 'the view of multicast');
        const next = stays[place + 1]?.view;
        // In a view that has not ended, one member may be ahead of another.
        if (!next && totalOrder)
          multicasts.forEach((multicast, at) => agree(places, `${at} in ${view.id}`, multicast, 'multicast'));
        if (!next) return;
        agree(
          cuts,
          `${view.id} to ${next.id}`,
          totalOrder ? multicasts : multicasts.toSorted(),
          'the multicasts from view',
        );
        for (const { id } of next.together) agree(origins, `${id} in ${next.id}`, view.id, 'the origin of');
      });
    }
  }

  #witnessOf(channel: Channel): Witness {
    return this.#witnesses.get(channel) ?? assert.fail(`Call watch for ${channel.name} first.`);
  }

  #onView(witness: Witness, view: View): void {
    const { channel, stays, owedFrom, delivered } = witness;
    const together = idsOf(view.together);
    if (view.number <= (stays.at(-1)?.view.number ?? 0) || !together.includes(idOf(witness))) {
      this.#violations.push(`${channel.name} installed view ${view.id} out of order, or without itself.`);
    }
    stays.push({ view, multicasts: [] });
    for (const streak of delivered.values()) streak.unbroken &&= together.includes(streak.sender.id);
    for (const id of owedFrom.keys()) if (!together.includes(id)) owedFrom.delete(id);
  }

  #onMessage({ channel, stays, delivered }: Witness, { sender, multicast, payload }: ReceivedMessage): void {
    const stay = stays.at(-1);
    const stream = `${multicast ? 'multicast' : 'unicast'} ${sender.id}`;
    const number = payload.readUInt32LE();
    const streak = delivered.get(stream);
    const report = (what: string): void =>
      void this.#violations.push(`${channel.name} got ${stream} #${number} ${what}.`);
    if (!payload.equals(payloadOf(number, payload.length))) report('damaged');
    if (!stay?.view.members.some(({ id }) => id === sender.id)) report('from outside its view');
    const continues = streak && number === streak.last + 1;
    if (streak && !continues && (streak.unbroken || number <= streak.last)) report(`after #${streak.last}`);
    delivered.set(stream, { sender, first: continues ? streak.first : number, last: number, unbroken: true });
    if (multicast) stay?.multicasts.push(`${sender.id}#${number}`);
  }
}
