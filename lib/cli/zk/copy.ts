import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  hasCode,
  Permission,
  ZooKeeperError,
  type Acl,
  type AclEntry,
  type ZooKeeperClient,
} from '../../zookeeper/client/index.js';
import { childOf, parentOf } from '../../zookeeper/protocol/paths.js';
import { advanceCounter, counterOf } from './counters.js';
import { unlessGone, walk, type Subtree } from './walk.js';

export interface Side {
  readonly client: ZooKeeperClient;
  readonly root: string;
}

export interface CopyOptions {
  readonly overwrite: boolean;
  readonly maxCounterSteps: number;
  readonly signal: AbortSignal;
  problem(text: string): void;
}

export const SYSTEM_ROOT = '/zookeeper';
const TRIES = 5;

/** The copy's own login. An ACL that names it shows that the node's copy is unfinished. */
const OWN_USER = 'quorate-copy';
/** The server replaces this by every login of our session. */
const OWN_ENTRY: AclEntry = { scheme: 'auth', id: '', perms: Permission.all };

const isUnfinished = (acl: Acl): boolean =>
  acl.some(({ scheme, id }) => scheme === 'digest' && id.startsWith(`${OWN_USER}:`));
const isOpen = (acl: Acl): boolean =>
  acl.some(({ scheme, perms }) => scheme === 'world' && perms === Permission.all);
const isMasked = (acl: Acl): boolean =>
  acl.some(({ scheme, id }) => scheme === 'digest' && id.endsWith(':x'));
const entriesOf = (acl: Acl) => new Set(acl.map(({ scheme, id, perms }) => `${perms}:${scheme}:${id}`));

/** For steps that look at what is there first, and so can be repeated. */
async function persistently<T>(step: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await step();
    } catch (error) {
      if (tries === TRIES || !hasCode(error, 'CONNECTION_LOSS', 'OUTCOME_UNKNOWN', 'THROTTLED')) throw error;
    }
  }
}

/** One copy of one tree. Trouble with a node is reported and the rest goes on; trouble with a session ends it. */
export class TreeCopy {
  readonly counts = { created: 0, overwritten: 0, identical: 0, ephemeral: 0, counters: 0, problems: 0 };
  #login: Promise<void> | undefined;

  constructor(
    private readonly source: Side,
    private readonly target: Side,
    private readonly options: CopyOptions,
  ) {}

  async run(): Promise<void> {
    const { client, root } = this.source;
    await client.sync();
    if (!(await client.exists(root)))
      throw new ZooKeeperError('NO_NODE', { path: root, detail: 'on the source' });
    await this.#ensureExists(parentOf(this.target.root));
    await walk(root, (path) => this.#enter(path));
  }

  async #ensureExists(path: string): Promise<void> {
    if (await this.target.client.exists(path)) return;
    await this.#ensureExists(parentOf(path));
    await this.target.client.create(path);
  }

  async #enter(path: string): Promise<Subtree | undefined> {
    this.options.signal.throwIfAborted();
    if (path === SYSTEM_ROOT) return undefined;
    const node = await this.#attempt(`${path} and all below it could not be read`, () => this.#read(path));
    if (!node) return undefined;
    if (node.stat.ephemeralOwner !== 0n) {
      this.counts.ephemeral++;
      return undefined;
    }
    const { acl, children } = node;
    if (isMasked(acl)) {
      const cure = 'Give --source-auth for someone with the ADMIN right, or for the superuser.';
      return this.#problem(
        `${path} and all below it were left out: the source hides its ACL's digests. ${cure}`,
      );
    }
    const below = path.slice(this.source.root.length).replace(/^\//, '');
    const to = below ? childOf(this.target.root, below) : this.target.root;
    if (to === SYSTEM_ROOT) return this.#problem(`${path} was left out: ${to} is the target's own.`);

    const counter = counterOf(node.stat);
    const needsAccess = (children.length > 0 || counter > 0) && !isOpen(acl);
    const placed = await this.#attempt(`${to} and all below it could not be written`, () =>
      this.#place(to, node.data, acl, needsAccess),
    );
    return placed && this.#subtree(to, children, counter, placed.owesAcl ? acl : undefined);
  }

  /** Apart from `#enter`, so that the node's data is not held while its subtree is copied. */
  #subtree(to: string, children: string[], counter: number, owedAcl: Acl | undefined): Subtree {
    const leave = async (): Promise<void> => {
      try {
        if (counter > 0)
          await this.#attempt(`The sequence counter of ${to} is not raised`, () =>
            this.#copyCounter(to, counter),
          );
      } finally {
        if (owedAcl)
          await this.#attempt(`${to} may lack its final ACL`, () => this.target.client.setAcl(to, owedAcl));
      }
    };
    return { children, leave };
  }

  async #read(path: string) {
    const { client } = this.source;
    const reads = Promise.all([client.getData(path), client.getAcl(path), client.getChildrenWithStat(path)]);
    const [content, access, listing] = (await reads.catch(unlessGone)) ?? [];
    if (!content || !access || !listing) return undefined;
    // Within one ensemble the target may lie inside the source, and would be copied into itself for ever.
    if (path === this.target.root && path !== this.source.root) {
      const twin = await this.target.client.exists(path);
      if (twin?.czxid === listing.stat.czxid && twin.ctime === listing.stat.ctime) return undefined;
    }
    return { data: content.data, acl: access.acl, ...listing };
  }

  /** Until a guarded node's children are in, its ACL also admits us. It never admits the world. */
  async #place(
    to: string,
    data: Buffer | null,
    acl: Acl,
    needsAccess: boolean,
  ): Promise<{ owesAcl: boolean }> {
    const { client } = this.target;
    const workingAcl = async (): Promise<Acl> => {
      await (this.#login ??= persistently(() => client.addAuth('digest', `${OWN_USER}:${randomUUID()}`)));
      return [...acl, OWN_ENTRY];
    };
    try {
      await client.create(to, data, { acl: needsAccess ? await workingAcl() : acl });
      this.counts.created++;
      return { owesAcl: needsAccess };
    } catch (error) {
      // The right to create is checked first, so a node that we may not create may still be there.
      if (!hasCode(error, 'NODE_EXISTS') && !(hasCode(error, 'NO_AUTH') && (await client.exists(to))))
        throw error;
    }

    const [present, { acl: presentAcl }] = await Promise.all([client.getData(to), client.getAcl(to)]);
    const isBareRoot = to === '/' && !present.data?.length && !data?.length;
    const hasData = isBareRoot || isDeepStrictEqual(present.data, data);
    const hasAcl = isUnfinished(presentAcl) || isDeepStrictEqual(entriesOf(presentAcl), entriesOf(acl));
    if (hasData && hasAcl) {
      this.counts.identical++;
      return { owesAcl: isUnfinished(presentAcl) };
    }
    if (!this.options.overwrite) {
      this.#problem(
        `${to} is there with ${hasData ? 'another ACL' : 'other data'}, and was kept. See --overwrite.`,
      );
      return { owesAcl: false };
    }
    // The ACL goes first, so that guarded data is never open to those whom the old one admitted.
    const needsWorkingAcl = !hasAcl && !isOpen(acl);
    if (!hasAcl) await client.setAcl(to, needsWorkingAcl ? await workingAcl() : acl);
    if (!hasData) await client.setData(to, data);
    this.counts.overwritten++;
    return { owesAcl: needsWorkingAcl || isUnfinished(presentAcl) };
  }

  async #copyCounter(to: string, counter: number): Promise<void> {
    const { client } = this.target;
    const stat = await client.exists(to);
    const steps = stat ? counter - counterOf(stat) : 0;
    if (steps <= 0) return;
    if (steps > this.options.maxCounterSteps) {
      return this.#problem(
        `The next sequence number under ${to} is ${counter - steps}, and ${counter} on the source, so new ` +
          `children may sort before old ones or collide with them. Copy again with --max-counter-steps ${steps}.`,
      );
    }
    await advanceCounter(client, to, steps, this.options.signal);
    this.counts.counters++;
  }

  async #attempt<T>(failure: string, step: () => Promise<T>): Promise<T | undefined> {
    try {
      return await persistently(step);
    } catch (error) {
      const isOfNode =
        error instanceof ZooKeeperError ? error.path !== undefined : hasCode(error, 'TOO_LARGE');
      if (!isOfNode) throw error;
      return this.#problem(`${failure}. ${(error as Error).message}`);
    }
  }

  #problem(text: string): undefined {
    this.counts.problems++;
    this.options.problem(text);
  }
}
