import { defineBlock } from 'quorate';
import { callRate } from './calls.js';
import { checkEqual } from './data.js';

/** A plain machine, with an account for each lane. */
class Accounts {
  #balances = new Map();

  apply({ account, amount }) {
    const balance = (this.#balances.get(account) ?? 0) + amount;
    this.#balances.set(account, balance);
    return { balance };
  }

  query({ account }) {
    return { balance: this.#balances.get(account) ?? 0 };
  }

  snapshot() {
    return [...this.#balances];
  }

  restore(balances) {
    this.#balances = new Map(balances);
  }
}

/** The same as a block. It emits each deposit, and has a timer that never comes. */
class WatchedAccounts extends Accounts {
  apply(command, { emit }) {
    emit(command);
    return super.apply(command);
  }

  dueAt() {}

  advance() {}
}

/** The same on bytes: an account's number, and an amount of one byte. */
class BinaryAccounts {
  #balances = new Float64Array(2 ** 16);
  heldBytes = this.#balances.byteLength;

  apply(command) {
    return (this.#balances[command.readUInt16LE()] += command[2]);
  }

  query(query) {
    return this.#balances[query.readUInt16LE()];
  }

  *snapshot() {
    yield Buffer.from(this.#balances.slice().buffer);
  }

  restore(chunk) {
    this.#balances = new Float64Array(new Uint8Array(chunk).buffer);
  }
}

const watched = defineBlock({ name: 'watched', machine: () => new WatchedAccounts() });
const binary = defineBlock({ name: 'binary', encoding: 'binary', machine: () => new BinaryAccounts() });

/** For `Channel.open`. */
export const OWN_CODE = { machines: { accounts: () => new Accounts() }, blocks: [watched, binary] };

const jsonClient = (handle) => ({
  deposit: (lane) => handle.submit({ account: `account-${lane}`, amount: 1 }),
  read: (lane) => handle.query({ account: `account-${lane}` }),
  balanceOf: ({ balance }) => balance,
});

const CLIENTS = {
  machine: (channel) => jsonClient(channel.machine('accounts')),
  block: (channel) => jsonClient(channel.block(watched)),
  binary(channel) {
    const handle = channel.block(binary);
    const bytesOf = (lane) => Buffer.from([lane, lane >> 8, 1]);
    return {
      deposit: (lane) => handle.submit(bytesOf(lane)),
      read: (lane) => handle.query(bytesOf(lane)),
      balanceOf: (balance) => balance,
    };
  },
};

/** The calls about users' machines that a member answers. */
export function machineCalls(channelOf) {
  let heard = 0;

  return {
    listenToBlock() {
      const block = channelOf().block(watched);
      block.on('event', ({ amount }) => (heard += amount));
    },

    /** Calls per second. It checks every balance that it is told. */
    async loadMachine(timing, { kind, operation, inFlight }) {
      const client = CLIENTS[kind](channelOf());
      const first = await Promise.all(Array.from({ length: inFlight }, (_, lane) => client.deposit(lane)));
      const balances = first.map(client.balanceOf);
      const step = operation === 'deposit' ? 1 : 0;
      return callRate(timing, inFlight, client[operation], (result, lane) =>
        checkEqual('A balance', client.balanceOf(result), (balances[lane] += step)),
      );
    },

    async checkBlockEvents(lanes) {
      const { read, balanceOf } = CLIENTS.block(channelOf());
      const results = await Promise.all(Array.from({ length: lanes }, (_, lane) => read(lane)));
      const total = results.reduce((sum, result) => sum + balanceOf(result), 0);
      checkEqual('The sum of the deposits heard', heard, total);
    },
  };
}
