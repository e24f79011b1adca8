/// <reference types="node" preserve="true" />
import type { Readable } from 'node:stream';
import { RpcClient } from './blocks/rpc/client.js';
import { rpcEnds, type HostsRpc } from './blocks/rpc/rpc.js';
import { RpcServer } from './blocks/rpc/server.js';
import { Topic, TopicRouter, type TopicOptions } from './blocks/topic.js';
import { builtIns } from './built-in.js';
import type { ForceOptions } from './admin/member/administration.js';
import { ChannelBase } from './channel/channel.js';
import type { ReadOptions } from './machines/call-options.js';
import { inspector } from './admin/member/inspector.js';
import { MemberAdmin } from './admin/member/member-admin.js';
import { setUp, type ChannelOptions } from './channel/setup.js';
import type { StateMachines } from './machines/state-machine.js';
import type { WaitOptions } from './core/wait-options.js';
import type { StackSource } from './config/index.js';
import type { Recovery } from './core/services/consensus.js';

/** One member of a group. Open it, connect it, and then send messages or use replicated state through it. */
export class Channel<Machines extends StateMachines = StateMachines>
  extends ChannelBase<Machines>
  implements HostsRpc
{
  readonly #admin = new MemberAdmin(this.internals);
  /** @internal */
  readonly [inspector] = this.#admin.inspector;
  /** @internal */
  readonly [rpcEnds] = {
    client: new RpcClient(this.internals.messenger, this.internals.waits),
    server: new RpcServer(this.internals.messenger),
  };
  readonly #topics = new TopicRouter(this.internals.messenger, ({ name }) => name === this.name);

  /**
   * Builds and checks a stack: a ready stack's name, a path to XML or JSON, or an object. It touches neither
   * network nor disk until `connect`.
   */
  static open<Machines extends StateMachines = StateMachines>(
    stack: StackSource = 'elastic',
    options: ChannelOptions<Machines> = {},
  ): Promise<Channel<Machines>> {
    return new Promise((resolve) => resolve(new Channel(setUp(stack, options, builtIns))));
  }

  /** A handle for publishing and subscribing. Handles of one name are the same topic. */
  topic<T = unknown>(name: string, options: TopicOptions<T> = {}): Topic<T> {
    return new Topic(this.#topics, name, options);
  }

  /** Gives a vote to a running member, once it has caught up. */
  async addVoter(name: string, options: WaitOptions = {}): Promise<void> {
    await this.#admin.administration('addVoter').changeVoters('add', name, options);
  }

  /** Takes a member's vote away. If it still runs, it goes on as a learner. */
  async removeVoter(name: string, options: WaitOptions = {}): Promise<void> {
    await this.#admin.administration('removeVoter').changeVoters('remove', name, options);
  }

  /** Resolves when that voter leads, or with no name, when any other than the present leader does. */
  async transferLeadership(name?: string, options: WaitOptions = {}): Promise<void> {
    await this.#admin.administration('transferLeadership').transferLeadership(name, options);
  }

  /**
   * Founds a new cluster, once, although a listed member is absent or an address is silent. Call it only if none of
   * them holds the cluster's data.
   */
  async foundCluster(options: WaitOptions = {}): Promise<void> {
    await this.opening;
    await this.#admin.administration('foundCluster').foundCluster(options);
  }

  /** Goes on without a majority that is lost for good. Without `acceptDataLoss` it rejects, and says what may be lost. */
  async forceQuorum(options: ForceOptions = {}): Promise<Recovery> {
    return this.#admin.administration('forceQuorum').forceQuorum(options);
  }

  /** A consistent copy of the replicated state, with every write that was acknowledged before this call. */
  backup(options: ReadOptions = {}): Readable {
    return this.#admin.administration('backup').backup(options);
  }

  protected restoreFrom(backup: unknown): void {
    this.#admin.administration('A restore').restoreFrom(backup);
  }

  protected started(): void {
    this.#admin.inspector.eventLoopDelay.memberStarted();
  }

  protected stopped(): void {
    this.#admin.close();
  }
}

export { RaftState } from '../protocols/raft/raft-state.js';
export { Client } from './client-entry.js';
export type { ClientEvents, ClientStatus } from './client/client.js';
export type { ClientOptions } from './client/settings.js';
export { Counter } from './blocks/counter/counter.js';
export { Election } from './blocks/locks/election.js';
export type { Grant } from './blocks/locks/acquisition.js';
export { Lock } from './blocks/locks/lock.js';
export { Semaphore, type SemaphoreOptions } from './blocks/locks/semaphore.js';
export { ReplicatedMap } from './blocks/map/replicated-map.js';
export type {
  ClearOptions,
  EntryOptions,
  IncrementOptions,
  ListOptions,
  MapChange,
  MapEntry,
  MapEvent,
  MapWatch,
  MapOptions,
  MapPage,
  MapUpdate,
  TouchOptions,
  WatchOptions,
  WindowCount,
  WindowOptions,
} from './blocks/map/types.js';
export { TooFewRepliesError, type Reply } from './blocks/rpc/group-call.js';
export { Rpc, type GroupCallOptions, type RpcOptions } from './blocks/rpc/rpc.js';
export type { Run } from './blocks/schedule/runner.js';
export { Schedule, type ScheduleOptions } from './blocks/schedule/schedule.js';
export type { Topic, TopicOptions } from './blocks/topic.js';
export type { ForceOptions } from './admin/member/administration.js';
export type { BinaryHandle } from './machines/binary-handle.js';
export {
  defineBlock,
  type BinaryBlock,
  type BlockDefinition,
  type BlockHost,
  type JsonBlock,
} from './machines/block.js';
export type { CloseOptions } from './machines/closing.js';
export type { CommandOptions, ReadOptions } from './machines/call-options.js';
export type { StatusReporter } from './machines/machine-client.js';
export type { ChangeDetails, NoteListener } from './machines/notifications.js';
export type { MachineEvents, MachineHandle, SubmitOptions } from './machines/machine-handle.js';
export type { Lease, Session, SessionResource } from './machines/session.js';
export type { MachineCall } from './machines/signatures.js';
export type { ReceivedMessage } from './channel/messenger.js';
export type { SharedState } from './channel/state-exchange.js';
export type { ChannelEvents, ChannelStatus, ConnectOptions, SendOptions } from './channel/types.js';
export type { ChannelOptions } from './channel/setup.js';
export type {
  BlockContext,
  BlockMachine,
  StateMachine,
  StateMachines,
  VersionContext,
} from './machines/state-machine.js';
export { cbor } from './machines/cbor-codec.js';
export { avro, type ValueCodec } from './machines/value-codec.js';
export type { WaitOptions } from './core/wait-options.js';
export type { Properties, StackObject, StackSource } from './config/index.js';
export type { Address } from './core/address.js';
export type { Recovery } from './core/services/consensus.js';
export type { CallTrace, RpcTrace, ViewMessage } from './core/diagnostics.js';
export type { Env, Logger } from './core/env.js';
export { QuorateError, type ErrorCode } from './core/errors.js';
export {
  defineLayer,
  type Layer,
  type LayerDeclaration,
  type LayerDefinition,
  type Services,
  type Stack,
} from './core/layer.js';
export { limits } from './core/limits.js';
export type { Member } from './core/member.js';
export type { Lane, Message } from './core/message.js';
export type { Notice } from './core/notice.js';
export { option } from './core/options.js';
export type { ApplyContext, Machine, MachineContext, Result } from './core/machine.js';
export { nullable } from './core/schema.js';
export type { View } from './core/view.js';
export type * from './core/services/index.js';
