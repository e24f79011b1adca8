import { isLoopback, isWildcard, sameAddress, type Address } from '../../../lib/core/address.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { Transport } from '../../../lib/core/services/transport.js';
import type { Hello } from '../../../lib/wire/handshake.js';
import { isOneCluster, labels, parseScope, type Scope } from '../../../lib/wire/scope.js';
import type { Binding } from './binding.js';
import type { UnreachableAddresses } from './unreachable-addresses.js';

const OTHER_PROJECT =
  'a member of another project listens there. To be one group, both must pass the same cluster name to connect()';

/**
 * Tells the members of this cluster from whatever else listens on the usual ports of loopback. The network cannot:
 * a silent program looks like a frozen member, and another project's secret like a wrong one of ours. So each
 * member holds labels for its port, which only processes of the same machine can see.
 */
export class ClusterFilter {
  /** Known once `open` has returned. */
  scope: Scope = { cluster: '' };
  /** Discovery has no list of hosts, and scans the transport's ports. */
  isScanExpected = false;
  /** Set if discovery scans this host, where other projects use the same ports. */
  #scannedHost: string | undefined;
  #releases: (() => void)[] = [];

  constructor(
    private readonly stack: StackBase,
    private readonly ports: Transport['ports'],
    private readonly unreachableAddresses: UnreachableAddresses,
  ) {}

  /** The project's id, if this member accepts only members of the same project. */
  get privateProject(): string | undefined {
    return this.scope.isPrivate ? this.scope.project : undefined;
  }

  /** Whether other projects may scan the same ports for their members. */
  get sharesPorts(): boolean {
    return this.#scannedHost !== undefined;
  }

  open({ bound, advertised }: Binding<unknown>): void {
    const { cluster, isClusterNamed, env } = this.stack;
    this.scope = { cluster };
    if (!isLoopback(bound.host) && !isWildcard(bound.host)) return;
    if (this.isScanExpected && sameAddress(bound, advertised)) this.#scannedHost = bound.host;
    const project = env.project?.();
    if (isLoopback(advertised.host))
      this.scope = { cluster, project, isPrivate: !isClusterNamed && this.sharesPorts };

    const address = isWildcard(bound.host) ? { host: '127.0.0.1', port: bound.port } : bound;
    const own = [labels.cluster(address, cluster)];
    if (project !== undefined) own.push(labels.project(address, project));
    // The member label goes last, because a process that finds it takes a missing cluster or project label as proof.
    own.push(labels.member(address));
    this.#releases = own.map((label) => env.network.holdLabel(label));
  }

  close(): void {
    for (const release of this.#releases.splice(0).reverse()) release();
  }

  /**
   * Checks an address's labels before it is dialled. Calls `nobody` if another cluster's member has it, and otherwise
   * `ask`. `isUnlabelled` says that no member of this release has it.
   */
  check(address: Address, nobody: () => void, ask: (isUnlabelled: boolean) => void): void {
    const { first, range } = this.ports;
    if (address.host !== this.#scannedHost || address.port < first || address.port > first + range)
      return ask(false);
    const { network } = this.stack.env;
    const project = this.privateProject;
    const skip = (reason: string): void => {
      // It may be a member that was meant to be ours, so `status()` names it.
      this.unreachableAddresses.note(address, reason);
      nobody();
    };
    network.findLabel(labels.member(address), (isMember) => {
      if (!isMember) return ask(true);
      network.findLabel(labels.cluster(address, this.scope.cluster), (hasOurName) => {
        if (!hasOurName) return skip('a member of another cluster listens there');
        if (project === undefined) return ask(false);
        network.findLabel(labels.project(address, project), (isOurs) =>
          isOurs ? ask(false) : skip(OTHER_PROJECT),
        );
      });
    });
  }

  isOurs({ cluster }: Hello): boolean {
    return isOneCluster(parseScope(cluster), this.scope);
  }

  /**
   * On shared ports, meeting another cluster is normal and is not logged. A member with our cluster name and no project
   * may be misconfigured, so it does not count.
   */
  isOtherClusterOnSharedPorts(hello: Hello): boolean {
    return this.sharesPorts && !this.isOurs(hello) && hello.cluster !== this.scope.cluster;
  }
}
