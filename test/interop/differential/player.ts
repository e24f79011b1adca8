import { expect } from 'chai';
import { ZkWire } from '../../support/zk-wire.js';

export const SOUND_TIME = 'that of its zxid';

const BARRIER = { op: 'sync', path: '/' };

/**
 * Plays steps on one server or ensemble, for several clients. A step has a `client`, and one of `open` (a
 * name for the session), `drop`, `resume` and `send` (requests).
 * What the clients then receive is put in a form that does not depend on the server: zxids count from the start
 * of the run, and session ids and times have names.
 */
export class Player {
  #addresses;
  /** One to each server. A resuming client must not be ahead of the server that it turns to. */
  #witnesses;
  #clients = [];
  #sessionNames = new Map([[0n, 'nobody']]);
  #timesByZxid = new Map();
  #baseZxid;

  static async start(addresses) {
    const player = new Player();
    player.#addresses = addresses;
    player.#witnesses = await Promise.all(addresses.map((address) => ZkWire.open(address)));
    player.#baseZxid = (await player.#witnesses[0].ok(BARRIER)).zxid;
    return player;
  }

  /** Resolves to a list of replies and events for each client. */
  async play({ client, open, resume, drop, send }) {
    if (open) await this.#open(client, open);
    if (resume) await this.#resume(client);
    if (drop) this.#clients[client].wire.close();
    if (send) await this.#send(this.#clients[client], send);

    // Every event of the step precedes the answer to a later sync, so none is left on its way.
    const barriers = await Promise.all(this.#clients.map(({ wire }) => wire.send(BARRIER)));
    return this.#clients.map(({ wire }) =>
      wire.arrivals
        .splice(0)
        .filter((arrival) => !barriers.includes(arrival))
        .map((arrival) => this.#portable(arrival)),
    );
  }

  async close() {
    for (const wire of [...this.#clients.map(({ wire }) => wire), ...this.#witnesses]) {
      await wire.send({ op: 'closeSession' });
      wire.close();
    }
  }

  async #open(client, sessionName) {
    const place = client % this.#addresses.length;
    const wire = await ZkWire.open(this.#addresses[place]);
    expect(wire.session?.timeoutMs, 'The timeout of a new session').to.be.above(0);
    this.#sessionNames.set(wire.session.sessionId, sessionName);
    this.#clients[client] = { wire, place };
  }

  async #resume(client) {
    const { session, lastZxidSeen } = this.#clients[client].wire;
    const place = (this.#clients[client].place + 1) % this.#addresses.length;
    await this.#witnesses[place].ok(BARRIER);
    const wire = await ZkWire.open(this.#addresses[place], { ...session, lastZxidSeen });
    expect(wire.session, 'The resumed session').to.eql(session);
    this.#clients[client] = { wire, place, relativeZxid: lastZxidSeen };
  }

  async #send({ wire, relativeZxid }, requests) {
    await Promise.all(wire.pipeline(requests.map((request) => ({ relativeZxid, ...request }))));
    if (requests.at(-1).op === 'closeSession') await wire.closed;
  }

  #portable(arrival) {
    const forms = {
      // The wire has matched them already, and barriers use them up.
      xid: () => undefined,
      zxid: (zxid) => this.#zxid(zxid),
      stat: (stat) => this.#stat(stat),
      results: (results) => results.map((result) => this.#portable(result)),
      // Apache keeps these in hash sets.
      children: sorted,
      paths: sorted,
      identities: sorted,
      acl: (acl) => (acl.filter(({ scheme }) => scheme === 'digest').length > 1 ? sorted(acl) : acl),
    };
    const entries = Object.entries(arrival).map(([key, value]) => [
      key,
      key in forms ? forms[key](value) : value,
    ]);
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  #zxid(zxid) {
    return zxid > 0n ? `+${zxid - this.#baseZxid}` : String(zxid);
  }

  #stat(stat) {
    return {
      ...stat,
      czxid: this.#zxid(stat.czxid),
      mzxid: this.#zxid(stat.mzxid),
      pzxid: this.#zxid(stat.pzxid),
      ctime: this.#time(stat.ctime, stat.czxid),
      mtime: this.#time(stat.mtime, stat.mzxid),
      ephemeralOwner: this.#sessionNames.get(stat.ephemeralOwner) ?? stat.ephemeralOwner,
    };
  }

  /** Every server must give one time for one write, in milliseconds since 1970. */
  #time(time, zxid) {
    if (!this.#timesByZxid.has(zxid)) this.#timesByZxid.set(zxid, time);
    const isSound = this.#timesByZxid.get(zxid) === time && Math.abs(Date.now() - time) < 86_400_000;
    return isSound ? SOUND_TIME : time;
  }
}

export const sorted = (items) => items.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b)));
