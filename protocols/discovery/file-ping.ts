import { isIP } from 'node:net';
import { join } from 'node:path';
import { formatAddress, type Address } from '../../lib/core/address.js';
import { defineLayer } from '../../lib/core/layer.js';
import type { Member } from '../../lib/core/member.js';
import { option } from '../../lib/core/options.js';
import { SharedFolder } from '../../lib/storage/shared-folder.js';
import { asPathSegment } from '../../lib/util/path-segment.js';
import { discoveryHeader, BaseDiscovery, type Lookup } from './base-discovery.js';
import { fileFailure } from '../../lib/core/system-errors.js';

const RENEWALS_PER_AGE = 4;

/** The name of a member's file. It changes at each renewal, so a name that does not change is a dead member's. */
const recordOf = ({ id, address }: Member, renewal: number): string =>
  `${address.host.replaceAll(':', '-')}_${address.port}_${id}_${renewal}.member`;

function addressIn(record: string): Address | undefined {
  const [, text = '', port] = /^([\d.a-f-]+)_(\d{1,5})_\w+_\d+\.member$/.exec(record) ?? [];
  const host = text.replaceAll('-', ':');
  return isIP(host) && Number(port) > 0 && Number(port) < 2 ** 16 ? { host, port: Number(port) } : undefined;
}

export const filePing = defineLayer(
  {
    name: 'FILE_PING',
    summary:
      'Finds members through a shared folder, in which each member keeps a file that names its address.',
    options: {
      location: option
        .text()
        .describe('The folder, which all members must be able to write to. Each cluster gets a subfolder.'),
      max_age: option
        .duration({ min: 100 })
        .default(60_000)
        .describe('The file of a member that has not renewed it for this long is removed.'),
    },
    header: discoveryHeader,
    requires: ['transport'],
    provides: ['discovery'],
  },
  (stack, { location, max_age: maxAgeMs }) => {
    const transport = stack.service('transport');
    let folder: SharedFolder | undefined;
    const subject = `the folder ${location}`;
    const ownFile = `this member's file in ${location}`;
    let renewals = 0;
    /** The age of each file, counted in our own renewals, so that no other machine's clock is trusted. */
    let ages = new Map<string, number>();
    let isRenewing = false;
    /**
     * The callback of the latest search. Only one listing runs at a time, so that a hung folder does not pile them up.
     */
    let waiting: Parameters<Lookup['run']>[0] | undefined;

    function failed(what: string, cause: unknown): void {
      const error = fileFailure(
        `Cannot use the folder ${folder?.path ?? location}, which is FILE_PING's location`,
        cause,
      );
      // Members that have found each other can do without it.
      if (stack.view) discovery.failures.failed(what, error.message);
      else stack.fail(error);
    }

    function renew(shared: SharedFolder): void {
      if (isRenewing) return;
      isRenewing = true;
      const listed = shared.publish(recordOf(stack.self, renewals++)).then(() => shared.list());
      stack.whenDone(
        listed.finally(() => (isRenewing = false)),
        (records) => {
          discovery.failures.succeeded(ownFile);
          removeStale(shared, records);
        },
        (error) => failed(ownFile, error),
      );
    }

    function removeStale(shared: SharedFolder, records: string[]): void {
      ages = new Map(records.filter(addressIn).map((record) => [record, (ages.get(record) ?? -1) + 1]));
      for (const [record, age] of ages) {
        if (age >= RENEWALS_PER_AGE)
          stack.whenDone(
            shared.remove(record),
            () => undefined,
            (error) => failed(ownFile, error),
          );
      }
    }

    const run: Lookup['run'] = (found) => {
      const isListing = waiting !== undefined;
      waiting = found;
      if (isListing || !folder) return;
      const answer = (records: string[]): void => {
        const addresses = records
          .flatMap((record) => addressIn(record) ?? [])
          .filter(({ host }) => !transport.whyUnreachable(host));
        const latest = waiting;
        waiting = undefined;
        latest?.([...new Map(addresses.map((address) => [formatAddress(address), address])).values()]);
      };
      stack.whenDone(folder.list(), answer, (error) => {
        waiting = undefined;
        failed(subject, error);
      });
    };

    const discovery = new BaseDiscovery(stack, () => [{ subject, run }]);
    return {
      ...discovery.layer,
      start() {
        const shared = (folder = new SharedFolder(
          stack.env.sharedDisk,
          join(location, asPathSegment(stack.cluster)),
        ));
        renew(shared);
        stack.every(maxAgeMs / RENEWALS_PER_AGE, () => renew(shared));
      },
      close: () => folder?.withdraw() ?? Promise.resolve(),
    };
  },
);
