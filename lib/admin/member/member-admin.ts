import type { ChannelInternals } from '../../channel/channel.js';
import { noReplication } from '../../machines/block.js';
import { CLIENT_REQUEST } from '../../wire/handshake.js';
import { AdminServer } from './admin-server.js';
import { Administration } from './administration.js';
import { Inspector } from './inspector.js';

/** Joins the administration of one member: what an operator can see, what they can do, and the server for their tools. */
export class MemberAdmin {
  readonly inspector: Inspector;
  readonly #server: AdminServer;
  readonly #administration: Administration | undefined;

  constructor({
    env,
    stack,
    layers,
    messenger,
    client,
    operations,
    status,
    leaderChanges,
  }: ChannelInternals) {
    const reporter = () => client?.statusReporter;
    this.inspector = new Inspector(env, stack, layers, { status, leaderChanges, reporter });
    messenger.observers.add({ view: (view) => this.inspector.noteView(view), closed: () => undefined });
    this.#administration = client && new Administration(stack, client, operations);
    this.#server = new AdminServer(env.clock, this.inspector, (callName) => this.administration(callName));
    stack
      .service('transport')
      ?.onAdminRequest((request, connection) =>
        request === CLIENT_REQUEST
          ? stack.service('replication')?.acceptClient(connection)
          : this.#server.accept(request, connection),
      );
  }

  /** `callName` is for the error on a stack that has no replicated state. */
  administration(callName: string): Administration {
    if (this.#administration) return this.#administration;
    throw noReplication(callName);
  }

  close(): void {
    this.#server.close();
  }
}
