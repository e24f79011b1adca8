import { SeededRandom } from '../../../lib/simulation/random.js';
import { OPEN_ACL } from '../../../lib/zookeeper/protocol/records.js';
import { CREDENTIALS, SUPER } from './identities.js';
import { KNOWN_DIFFERENCES } from './known-differences.js';
import { ClientLedger, TreeLedger } from './ledger.js';
import { Player } from './player.js';
import { RandomRequests } from './random-requests.js';

/** What each client proves first on a connection. */
const LOGINS = [[], [CREDENTIALS[0]], [CREDENTIALS[1]], [SUPER]];

/**
 * Makes up a run of about `length` steps while it plays them on Apache. Resolves to the `script`, in which each
 * step has what our server is `expected` to send, and the names of the known differences that were `met`.
 */
export async function record(addresses, seed, length) {
  const player = await Player.start(addresses);
  try {
    const recorder = new Recorder(player, seed);
    await recorder.run(length);
    return recorder;
  } finally {
    await player.close();
  }
}

class Recorder {
  script = [];
  met = new Set();
  #tree = new TreeLedger();
  #ledgers = [];
  #player;
  #random;
  #requests;
  /** The client that has dropped its connection, if any. */
  #away;

  constructor(player, seed) {
    this.#player = player;
    this.#random = new SeededRandom(seed);
    this.#requests = new RandomRequests(this.#random, `/seed${seed}`, this.#tree);
  }

  async run(length) {
    for (const client of LOGINS.keys()) await this.#open(client);
    await this.#send(0, () => ({ op: 'create', path: this.#requests.root, acl: OPEN_ACL }));
    // A session that stayed away would expire in the middle of a later run.
    while (this.script.length < length || this.#away !== undefined) await this.#act();
  }

  async #act() {
    const random = this.#random;
    const client = random.integer(0, LOGINS.length - 1);
    if (client === this.#away) {
      if (random.chance(0.25)) await this.#resume(client);
    } else if (this.#away === undefined && random.chance(0.03)) {
      this.#away = client;
      await this.#connect({ client, drop: true });
    } else if (random.chance(0.01)) {
      await this.#send(client, () => ({ op: 'closeSession' }));
      await this.#open(client);
    } else await this.#sendAny(client);
  }

  #sendAny(client) {
    const random = this.#random;
    if (random.chance(0.01)) return this.#send(client, () => this.#requests.auth());
    const draw = () => this.#requests.any(client, this.#ledgers[client]);
    return this.#send(client, draw, random.chance(0.1) ? random.integer(2, 12) : 1);
  }

  async #open(client) {
    const session = `session of step ${this.script.length}`;
    this.#ledgers[client] = new ClientLedger(session);
    await this.#connect({ client, open: session });
    await this.#logIn(client);
  }

  async #resume(client) {
    const before = this.#ledgers[client];
    this.#ledgers[client] = new ClientLedger(before.session);
    this.#away = undefined;
    await this.#connect({ client, resume: true });
    await this.#logIn(client);
    await this.#send(client, () => this.#requests.setWatches(client, before));
  }

  async #logIn(client) {
    for (const credential of LOGINS[client])
      await this.#send(client, () => ({ op: 'auth', scheme: 'digest', credential }));
  }

  async #connect(step) {
    this.script.push({ ...step, expected: await this.#player.play(step) });
  }

  /** Apache gets the requests one at a time. Our server gets them at once, which must come to the same. */
  async #send(client, draw, count = 1) {
    const step = { client, send: [], expected: this.#ledgers.map(() => []) };
    while (step.send.length < count) {
      step.send.push(draw());
      const expected = await this.#expectedFor(client, step.send.at(-1));
      for (const [receiver, arrivals] of expected.entries()) step.expected[receiver].push(...arrivals);
    }
    this.script.push(step);
  }

  async #expectedFor(client, request) {
    const sender = this.#ledgers[client];
    const asked = this.#allowFor('ask', request, { ledger: sender, tree: this.#tree });
    const received = await this.#player.play({ client, send: [asked] });
    const reply = received[client].find(({ op }) => op !== 'event');
    if (!reply) throw new Error(`Apache hung up at ${JSON.stringify(asked)}.`);
    const changes = this.#tree.noteReply(client, sender.credentials, request, reply);

    return received.map((arrivals, receiver) => {
      const ledger = this.#ledgers[receiver];
      const unreported = [...changes];
      const expected = arrivals.map((arrival) => {
        const place = unreported.findIndex(
          ({ type, path }) => type === arrival.type && path === arrival.path,
        );
        const change = place < 0 ? undefined : unreported.splice(place, 1)[0];
        return this.#allowFor('expect', arrival, { request, reply, change, ledger, tree: this.#tree });
      });
      if (receiver === client) ledger.noteReply(request, expected[arrivals.indexOf(reply)]);
      // A change uses a watch up even if its event is withheld, as Debian's build of 3.8.0 does without READ.
      for (const event of [...arrivals.filter(({ op }) => op === 'event'), ...unreported])
        ledger.noteEvent(event);
      return expected.filter((arrival) => arrival !== null);
    });
  }

  #allowFor(stage, value, context) {
    for (const [name, difference] of Object.entries(KNOWN_DIFFERENCES)) {
      const changed = value === null ? undefined : difference[stage]?.(value, context);
      if (changed === undefined) continue;
      this.met.add(name);
      value = changed;
    }
    return value;
  }
}
