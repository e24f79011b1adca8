import { CreateMode, Op } from '../protocol/codes.js';
import { MalformedError, type JuteReader } from '../protocol/jute.js';
import { readMulti, type Acl } from '../protocol/records.js';
import { readSharedAcl } from './acl.js';

export interface Create {
  readonly type: typeof Op.create | typeof Op.create2 | typeof Op.createContainer | typeof Op.createTtl;
  readonly path: string;
  readonly data: string | null;
  readonly acl: Acl;
  readonly mode: number;
  readonly ttlMs: number;
}

interface Versioned<Type> {
  readonly type: Type;
  readonly path: string;
  readonly version: number;
}

export type Delete = Versioned<typeof Op.delete>;
export type Check = Versioned<typeof Op.check>;
export type SetData = Versioned<typeof Op.setData> & { readonly data: string | null };
export type SetAcl = Versioned<typeof Op.setAcl> & { readonly acl: Acl };

/** What a multi may hold. */
export type Step = Create | Delete | Check | SetData;

export interface Reconfig {
  readonly type: typeof Op.reconfig;
  readonly joining: string;
  readonly leaving: string;
  readonly members: string;
  readonly fromVersion: bigint;
}

/** A client's request that goes through the log. */
export type Operation =
  | Step
  | SetAcl
  | Reconfig
  | { readonly type: typeof Op.multi; readonly steps: readonly Step[] }
  | { readonly type: typeof Op.closeSession };

const NO_TTL = -1;

function readStep(type: number, reader: JuteReader): Step {
  const path = reader.string();
  switch (type) {
    case Op.setData:
      return { type, path, data: reader.binary(), version: reader.int() };
    case Op.delete:
    case Op.check:
      return { type, path, version: reader.int() };
    case Op.create:
    case Op.create2:
    case Op.createContainer:
    case Op.createTtl: {
      const [data, acl, mode] = [reader.binary(), readSharedAcl(reader), reader.int()];
      return { type, path, data, acl, mode, ttlMs: type === Op.createTtl ? Number(reader.long()) : NO_TTL };
    }
    default:
      throw new MalformedError(`A multi cannot hold an operation of type ${type}.`);
  }
}

/** Inside a multi, ZooKeeper goes by the mode where the opcode disagrees, and drops a TTL that the mode does not use. */
function inMulti(step: Step): Step {
  if (!('mode' in step) || step.mode >= CreateMode.ttl) return step;
  if (step.mode === CreateMode.container) return { ...step, type: Op.createContainer, ttlMs: NO_TTL };
  const isPlain = step.type === Op.create || step.type === Op.create2;
  return isPlain ? step : { ...step, type: Op.create, ttlMs: NO_TTL };
}

export function readOperation(type: number, reader: JuteReader): Operation {
  switch (type) {
    case Op.multi:
      return { type, steps: readMulti(reader, (stepType) => inMulti(readStep(stepType, reader))) };
    case Op.setAcl:
      return { type, path: reader.string(), acl: readSharedAcl(reader), version: reader.int() };
    case Op.reconfig:
      return {
        type,
        joining: reader.string(),
        leaving: reader.string(),
        members: reader.string(),
        fromVersion: reader.long(),
      };
    case Op.closeSession:
      return { type };
    default:
      return readStep(type, reader);
  }
}

export const isEphemeral = (mode: number): boolean =>
  mode === CreateMode.ephemeral || mode === CreateMode.ephemeralSequential;

export const createsEphemeral = (operation: Operation): boolean =>
  operation.type === Op.multi
    ? operation.steps.some(createsEphemeral)
    : 'mode' in operation && isEphemeral(operation.mode);
