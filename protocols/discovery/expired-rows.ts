import { isLoopback, sameAddress, type Address } from '../../lib/core/address.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { ListedRow } from '../../lib/core/member-table.js';
import type { Timer } from '../../lib/util/clock.js';
import { labels } from '../../lib/wire/scope.js';

/** Time for a connection, with one lost packet. An address that is silent for longer is taken for vacant. */
const CONNECT_MS = 2000;

interface Probe {
  isVacant: boolean;
  close(): void;
}

/** A row that has been renewed and has expired again needs a new probe. */
const keyOf = ({ id, expiresAt }: ListedRow): string => `${id} ${expiresAt}`;

/**
 * Tells which expired rows belong to dead members. A process that is frozen, or whose event loop is blocked, renews
 * nothing, but may hold the state. Its row must stay, so that nobody founds a rival group.
 */
export class ExpiredRows {
  readonly #probes = new Map<string, Probe>();

  constructor(
    private readonly stack: Pick<StackBase, 'env' | 'cluster' | 'self' | 'view'>,
    /** Whether the row's address means the same here as it does to its member, and can be dialled. */
    private readonly isInReach: (row: ListedRow) => boolean,
    /** How long an accepted connection counts as a sign of life. A machine that vanishes does not close it. */
    private readonly holdMs: number,
  ) {}

  /** Call it with each listing. A row is probed when it is first seen expired, so a later call gives its id. */
  deadAmong(rows: readonly ListedRow[]): string[] {
    const { self, view } = this.stack;
    const alive = new Set([self, ...(view?.members ?? [])].map(({ id }) => id));
    const expired = rows.filter(({ id, isExpired }) => isExpired && !alive.has(id));
    const renewed = rows.filter((row) => !row.isExpired && this.isInReach(row));
    const doubtful = expired.filter(
      (row) => this.isInReach(row) && !renewed.some(({ address }) => sameAddress(address, row.address)),
    );
    this.#probeOnly(doubtful);
    return expired.flatMap((row) => (this.#probes.get(keyOf(row))?.isVacant === false ? [] : row.id));
  }

  close(): void {
    this.#probeOnly([]);
  }

  #probeOnly(rows: readonly ListedRow[]): void {
    const wanted = new Map(rows.map((row) => [keyOf(row), row.address]));
    for (const [key, probe] of this.#probes) {
      if (wanted.has(key)) continue;
      probe.close();
      this.#probes.delete(key);
    }
    for (const [key, address] of wanted) {
      if (this.#probes.has(key)) continue;
      const again = (): void => {
        if (this.#probes.get(key) === probe) this.#probes.delete(key);
      };
      const probe = isLoopback(address.host) ? this.#findLabel(address, again) : this.#dial(address, again);
      this.#probes.set(key, probe);
    }
  }

  /** A frozen process still holds its labels. */
  #findLabel(address: Address, again: () => void): Probe {
    const probe = { isVacant: false, close: () => undefined };
    this.stack.env.network.findLabel(labels.cluster(address, this.stack.cluster), (mayBeHeld) => {
      if (mayBeHeld) again();
      else probe.isVacant = true;
    });
    return probe;
  }

  /**
   * The system accepts a connection for a frozen process, and resets it when that process dies. A process that runs
   * hangs up on a silent caller. The connection is kept, because searches soon fill a frozen process's backlog, and
   * then no new one is accepted.
   */
  #dial(address: Address, again: () => void): Probe {
    const { clock, network } = this.stack.env;
    let isAccepted = false;
    const probe = {
      isVacant: false,
      close(): void {
        timer.cancel();
        connection.close();
      },
    };
    const vacate = (): void => {
      probe.isVacant = true;
      probe.close();
    };
    // After a stall of this process, timers fire before it learns that the connection was accepted.
    let timer: Timer = clock.after(CONNECT_MS, () => clock.atTurnEnd(() => isAccepted || vacate()));
    const connection = network.connect(address, {
      connected: () => {
        isAccepted = true;
        timer.cancel();
        timer = clock.after(this.holdMs, () => {
          probe.close();
          again();
        });
      },
      data: vacate,
      drain: () => undefined,
      closed: vacate,
    });
    return probe;
  }
}
