import { expect } from 'chai';
import { ObjectClient, ObjectService } from '../../lib/objects/index.js';

export const urlOf = ({ name }) => `http://${name.toLowerCase()}`;

/** Each update draws a random receipt, so a second run can be told from the first. */
export const journal = (sim, runs = []) => ({
  initial: () => ({ lines: [] }),
  reads: {
    lines: ({ lines }) => lines,
    length: ({ lines }) => lines.length,
    scribble: ({ lines }) => lines.push('by a read'),
  },
  updates: {
    async write({ lines }, text, takesMs = 0) {
      runs.push(text);
      const receipt = sim.random.integer(0, 2 ** 30);
      if (takesMs) await sim.sleep(takesMs);
      lines.push({ text, receipt });
      return receipt;
    },
    gamble({ lines }, text) {
      lines.push({ text, receipt: sim.random.integer(0, 2 ** 30) });
      if (sim.random.chance(0.5)) throw new Error(`lost with ${lines.at(-1).receipt}`);
      return lines.at(-1).receipt;
    },
    fail({ lines }) {
      lines.push('by a failure');
      throw Object.assign(new Error('no funds'), { code: 'NO_FUNDS' });
    },
  },
});

/** The replicas of one service in a simulation, and the way to them. */
export class Replicas {
  services = new Map();
  runs = [];

  constructor(
    readonly sim,
    readonly options = {},
  ) {}

  host(channel) {
    const definition = { ...journal(this.sim, this.runs), url: urlOf(channel), ...this.options };
    const service = new ObjectService(channel, 'journal', definition);
    this.services.set(urlOf(channel), service);
    return service;
  }

  at(member) {
    return this.services.get(urlOf(member));
  }

  /** One request of the protocol, as its parsed reply and its HTTP status. */
  async post(member, path, fields) {
    const { status, body } = await this.at(member).respond(
      path,
      JSON.stringify({ clientId: 'ada', ...fields }),
    );
    return { http: status, ...JSON.parse(body) };
  }

  deliver(url, body) {
    const [, origin, path] = /^(http:\/\/\w+)\/journal\/(.*)$/.exec(url);
    return this.services.get(origin).respond(path, body);
  }

  /** `carry(url, body)` is the network between the client and the replicas. */
  async client(host, members, { carry = (url, body) => this.deliver(url, body), ...options } = {}) {
    const fetch = (url, { body, signal }) =>
      new Promise((resolve, reject) => {
        signal.addEventListener('abort', () => reject(signal.reason));
        carry(url, body).then(({ status, body }) => resolve({ status, text: async () => body }), reject);
      });
    const { client } = await this.sim.start(host, (env) => ({
      client: new ObjectClient('journal', members.map(urlOf), { env, fetch, ...options }),
      close() {},
    }));
    return client;
  }
}

/** Remembers the final replies to each update, which must all be the same. */
export class Replies {
  byRequest = new Map();
  copies = 0;

  note(url, request, reply) {
    if (!/(write|gamble)$/.test(url) || !/^\{"status":"(OK|FAILED)"/.test(reply)) return;
    const key = `${new URL(url).pathname} ${request}`;
    this.copies += this.byRequest.has(key);
    this.byRequest.set(key, (this.byRequest.get(key) ?? new Set()).add(reply));
  }

  verify() {
    expect([...this.byRequest].filter(([, replies]) => replies.size > 1)).to.eql([]);
  }
}

/** Each client's lines are exactly those that it got a receipt for, in its order. */
export async function verifyLines(clients, objIds, receipts) {
  for (const objId of objIds) {
    for (const [name, client] of Object.entries(clients)) {
      const lines = await client.object(objId).lines();
      const isOurs = ({ text }) => text.startsWith(`${name} ${objId} `);
      expect(lines.filter(isOurs)).to.eql(receipts.filter(isOurs));
    }
  }
}
