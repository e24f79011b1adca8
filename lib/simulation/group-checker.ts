import assert from 'node:assert/strict';
import type { Member } from '../core/member.js';
import type { View } from '../core/view.js';
import type { Channel, ReceivedMessage } from '../index.js';

const NUMBER_BYTES = 4;

/** What one member saw in one view. */
interface ViewHistory {
  readonly view: View;
  /** Each multicast as `sender id#number`, in the order of delivery. */
  readonly multicasts: string[];
}

/** What one watched channel has sent and delivered. */
interface MemberRecord {
  readonly channel: Channel;
  readonly histories: ViewHistory[];
  /** The last number sent on each stream: '' for multicasts, or a member's id. */
  readonly sent: Map<string, number>;
  /**
   * By member id, the first number sent to that member since it has shared our views. All from there on must arrive.
   */
  readonly owedFrom: Map<string, number>;
  readonly delivered: Map<string, DeliveredRange>;
}

/** The latest numbers that a stream has delivered without a gap. */
interface DeliveredRange {
  readonly sender: Member;
  readonly first: number;
  readonly last: number;
  /** Whether the sender has shared our views ever since. */
  unbroken: boolean;
}

function payloadOf(number: number, bytes: number): Buffer {
  const payload = Buffer.alloc(Math.max(bytes, NUMBER_BYTES), `${number},`);
  payload.writeUInt32LE(number);
  return payload;
}

const idOf = ({ channel }: MemberRecord): string => channel.status().self?.id ?? '';

function hasUnicastsOf(receiver: MemberRecord, sender: MemberRecord): boolean {
  const first = sender.owedFrom.get(idOf(receiver));
  if (first === undefined) return true;
  const range = receiver.delivered.get(`unicast ${idOf(sender)}`);
  return range !== undefined && range.first <= first && range.last === sender.sent.get(idOf(receiver));
}

const idsOf = (members: readonly Member[]): string[] => members.map(({ id }) => id);

/** Sends numbered messages, and checks what arrives against the guarantees of a group. */
export class GroupChecker {
  readonly #records = new Map<Channel, MemberRecord>();
  readonly #violations: string[] = [];

  /**
   * Records a channel's views and messages. Call it before the channel connects, or before anything is sent. From then
   * on, send all messages with `send`.
   */
  watch(channel: Channel): void {
    const record: MemberRecord = {
      channel,
      histories: [],
      sent: new Map(),
      owedFrom: new Map(),
      delivered: new Map(),
    };
    this.#records.set(channel, record);
    if (channel.view) this.#onView(record, channel.view);
    channel.on('view', (view) => this.#onView(record, view));
    channel.on('message', (message) => this.#onMessage(record, message));
  }

  /**
   * Sends the next numbered message from a watched channel, to one member or to all. `bytes` is the size of its
   * payload.
   */
  send(channel: Channel, { to, bytes = NUMBER_BYTES }: { to?: Member; bytes?: number } = {}): Promise<void> {
    const { sent, owedFrom } = this.#recordOf(channel);
    const number = (sent.get(to?.id ?? '') ?? 0) + 1;
    sent.set(to?.id ?? '', number);
    if (to && !owedFrom.has(to.id)) owedFrom.set(to.id, number);
    return channel.send(payloadOf(number, bytes), to ? { to } : {});
  }

  /** How many multicasts the channel has delivered. */
  multicastsAt(channel: Channel): number {
    return this.#recordOf(channel).histories.reduce((sum, { multicasts }) => sum + multicasts.length, 0);
  }

  /**
   * Whether these channels share a view, and each has delivered all multicasts and unicasts that the others sent to it.
   */
  isSettled(channels: readonly Channel[]): boolean {
    const records = channels.map((channel) => this.#recordOf(channel));
    const [first] = records.map(({ histories }) => histories.at(-1));
    return records.every((record) => {
      const history = record.histories.at(-1);
      return (
        history?.view.members.length === channels.length &&
        history.view.id === first?.view.id &&
        history.multicasts.length === first.multicasts.length &&
        record.delivered.get(`multicast ${idOf(record)}`)?.last === record.sent.get('') &&
        records.every((sender) => hasUnicastsOf(record, sender))
      );
    });
  }

  /**
   * Throws unless FIFO order, view agreement and virtual synchrony have held so far. With `totalOrder`, it checks that
   * too.
   */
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

    for (const { histories } of this.#records.values()) {
      histories.forEach(({ view, multicasts }, place) => {
        agree(membersOfView, view.id, idsOf(view.members), 'the members of view');
        for (const multicast of multicasts)
          agree(viewOfMulticast, multicast, view.id, 'the view of multicast');
        const next = histories[place + 1]?.view;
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

  #recordOf(channel: Channel): MemberRecord {
    return this.#records.get(channel) ?? assert.fail(`Call watch for ${channel.name} first.`);
  }

  #onView(record: MemberRecord, view: View): void {
    const { channel, histories, owedFrom, delivered } = record;
    const together = idsOf(view.together);
    if (view.number <= (histories.at(-1)?.view.number ?? 0) || !together.includes(idOf(record))) {
      this.#violations.push(`${channel.name} installed view ${view.id} out of order, or without itself.`);
    }
    histories.push({ view, multicasts: [] });
    for (const range of delivered.values()) range.unbroken &&= together.includes(range.sender.id);
    for (const id of owedFrom.keys()) if (!together.includes(id)) owedFrom.delete(id);
  }

  #onMessage(
    { channel, histories, delivered }: MemberRecord,
    { sender, multicast, payload }: ReceivedMessage,
  ): void {
    const history = histories.at(-1);
    const stream = `${multicast ? 'multicast' : 'unicast'} ${sender.id}`;
    const number = payload.readUInt32LE();
    const range = delivered.get(stream);
    const report = (what: string): void =>
      void this.#violations.push(`${channel.name} got ${stream} #${number} ${what}.`);
    if (!payload.equals(payloadOf(number, payload.length))) report('damaged');
    if (!history?.view.members.some(({ id }) => id === sender.id)) report('from outside its view');
    const continues = range && number === range.last + 1;
    if (range && !continues && (range.unbroken || number <= range.last)) report(`after #${range.last}`);
    delivered.set(stream, { sender, first: continues ? range.first : number, last: number, unbroken: true });
    if (multicast) history?.multicasts.push(`${sender.id}#${number}`);
  }
}
