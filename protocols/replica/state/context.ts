import type { MachineContext } from '../../../lib/core/machine.js';
import type { ReplicationHost } from '../../../lib/core/services/replication.js';
import type { HostedMachine } from './machines.js';
import { digestOf, withDigest } from './outcome.js';

/**
 * What a machine is told about the entry that is being applied. One instance is reused, since there can be a million
 * commands a second.
 */
export class EntryContext implements MachineContext {
  term = 0;
  index = 0;
  time = 0;
  session = 0;
  version = 1;
  foundedAt = 0;
  tokenFloor = 0;
  expiryTime = 0;
  clusterId = '';
  isReplay = true;
  isFormat1 = false;
  #hosted: HostedMachine | undefined;

  constructor(
    private readonly host: Pick<ReplicationHost, 'event' | 'hasListeners' | 'notified'>,
    private readonly mayGrowBy: (bytes: number) => boolean,
    private readonly limit: () => number,
  ) {}

  get position(): MachineContext['position'] {
    return { term: this.term, index: this.index };
  }

  get hasListeners(): boolean {
    return this.host.hasListeners((this.#hosted as HostedMachine).name);
  }

  get stateLimit(): number {
    return this.limit();
  }

  hasRoomFor(bytes: number): boolean {
    return this.isFormat1 || this.mayGrowBy(bytes);
  }

  notify(subject: string, note?: string): void {
    this.host.notified((this.#hosted as HostedMachine).name, subject, note, this.isReplay);
  }

  readonly emit = (event: unknown): void => {
    const hosted = this.#hosted as HostedMachine;
    if (typeof event === 'string' && !this.isFormat1)
      hosted.checksum = withDigest(hosted.checksum, digestOf(event));
    this.host.event(hosted.name, event, this.isReplay);
  };

  for(hosted: HostedMachine): this {
    this.#hosted = hosted;
    this.version = hosted.version;
    return this;
  }
}
