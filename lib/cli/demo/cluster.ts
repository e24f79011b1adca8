import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { MemberMethods } from './member.js';
import { freePorts, Remote } from './remote.js';

export const NAMES = ['A', 'B', 'C'];

const POLL_MS = 10;
const WAIT_TIMEOUT_MS = 30_000;

type Status = ReturnType<MemberMethods['status']>;

/** Three real processes on loopback, with their data in a temporary directory, and a tally of their orders. */
export class DemoCluster {
  readonly directory = mkdtempSync(join(tmpdir(), 'quorate-demo-'));
  readonly #members = new Map<string, Remote<MemberMethods>>();
  readonly #ports = freePorts(NAMES.length);
  /** Each acknowledged order's number, and who took it. */
  readonly #orders: [number: number, takenBy: string][] = [];

  constructor(private readonly stack: string) {}

  member(name: string): Remote<MemberMethods> {
    return this.#members.get(name) as Remote<MemberMethods>;
  }

  async start(...names: string[]): Promise<void> {
    const ports = await this.#ports;
    const hosts = ports.map((port) => `127.0.0.1:${port}`);
    const started = names.map((name) => {
      const member = new Remote<MemberMethods>(new URL('member.js', import.meta.url));
      this.#members.set(name, member);
      const own = { bind_port: ports[NAMES.indexOf(name)], data_dir: join(this.directory, name) };
      return member.call('start', this.stack, name, {
        bind_addr: '127.0.0.1',
        hosts,
        members: NAMES,
        ...own,
      });
    });
    await Promise.all(started);
  }

  async kill(...names: string[]): Promise<void> {
    await Promise.all(names.map((name) => this.member(name).kill()));
    for (const name of names) this.#members.delete(name);
  }

  /** Waits until the running members are ready, with one view and one leader among them. */
  async settle(): Promise<Status & { leader: string }> {
    const [status] = await this.#until(
      [...this.#members.keys()],
      'agree on a view and a leader',
      (statuses) =>
        statuses.every(
          ({ ready, leader = '', view }) =>
            ready &&
            this.#members.has(leader) &&
            leader === statuses[0]?.leader &&
            view.length === statuses.length,
        ),
    );
    return status as Status & { leader: string };
  }

  async waitForMoreOrders(name: string, count: number): Promise<void> {
    const { orders } = await this.member(name).call('status');
    await this.#until([name], 'take orders', ([status]) => (status?.orders ?? 0) >= orders + count);
  }

  /** Resolves to the longest time that an order took. */
  async stopOrders(name: string): Promise<number> {
    const { acknowledged, longestWaitMs } = await this.member(name).call('stopOrders');
    for (const number of acknowledged) this.#orders.push([number, name]);
    return longestWaitMs;
  }

  /** Resolves to the number of orders. Rejects unless every member has each of them exactly once, and no other. */
  async audit(): Promise<number> {
    const total = this.#orders.length;
    const expected = new Map(this.#orders.map(([number, takenBy]) => [String(number), takenBy]));
    if (expected.size !== total) throw new Error('The counter gave out one number twice.');
    for (const name of NAMES) {
      const { counter, orders } = await this.member(name).call('read');
      const right = orders.filter(([number, { takenBy }]) => expected.get(number) === takenBy).length;
      if (counter === total && orders.length === total && right === total) continue;
      throw new Error(
        `${total} orders were acknowledged, but at ${name} the counter is ${counter}, and the map has ${orders.length} entries, of which ${right} are right.`,
      );
    }
    return total;
  }

  async dispose(): Promise<void> {
    await this.kill(...this.#members.keys());
    rmSync(this.directory, { recursive: true, force: true });
  }

  async #until(names: string[], goal: string, isMet: (statuses: Status[]) => boolean): Promise<Status[]> {
    const deadline = performance.now() + WAIT_TIMEOUT_MS;
    while (performance.now() < deadline) {
      const statuses = await Promise.all(names.map((name) => this.member(name).call('status')));
      if (isMet(statuses)) return statuses;
      await sleep(POLL_MS);
    }
    throw new Error(`${names.join(', ')} did not ${goal} within ${WAIT_TIMEOUT_MS / 1000} s.`);
  }
}
