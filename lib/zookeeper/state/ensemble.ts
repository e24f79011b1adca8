import { Buffer } from 'node:buffer';
import { haveSameNames, majorityOf } from '../../consensus/index.js';
import { formatAddress } from '../../core/address.js';
import { QuorateError } from '../../core/errors.js';
import { formatServerEntry, parseServerEntry } from '../config/server-entry.js';
import type { ServerEntry } from '../config/settings.js';
import { ANY_VERSION, Permission, Status } from '../protocol/codes.js';
import type { JuteReader, JuteWriter } from '../protocol/jute.js';
import { writeStat } from '../protocol/records.js';
import { permits } from './acl.js';
import { WriteFlag, type WriteHeader } from './commands.js';
import type { Reconfig } from './operations.js';
import { CONFIG_PATH, type Tree } from './tree.js';
import type { Znode } from './znode.js';

const MAX_SERVERS = 255;

/** A server's name as a member of the stack. */
export const memberName = (serverId: number): string => `server.${serverId}`;

const participantsOf = (servers: readonly ServerEntry[]): string[] =>
  servers.filter(({ role }) => role === 'participant').map(({ id }) => memberName(id));

const itemsOf = (list: string): string[] => list.split(/[,\n]/).flatMap((item) => item.trim() || []);

function entryOf(line: string): ServerEntry {
  const [, id, text = ''] = /^server\.(\d{1,15})\s*=(.*)$/.exec(line) ?? [];
  if (id === undefined)
    throw new QuorateError('BAD_ARGUMENT', 'A server is given as server.N=host:port:port.');
  return parseServerEntry(Number(id), text.trim());
}

export const participantsIn = (lines: readonly string[]): string[] => participantsOf(lines.map(entryOf));

/** Undefined if the request is malformed, or gives two servers one address. */
function serversAfter(request: Reconfig, current: readonly ServerEntry[]): ServerEntry[] | undefined {
  const isWhole = request.members !== '';
  const leaving = itemsOf(isWhole ? '' : request.leaving);
  const lines = itemsOf(isWhole ? request.members : request.joining);
  if (lines.length > MAX_SERVERS || leaving.some((id) => !/^\d+$/.test(id))) return undefined;
  let joining: ServerEntry[];
  try {
    joining = lines.map(entryOf);
  } catch (error) {
    if (error instanceof QuorateError) return undefined;
    throw error;
  }
  if (!isWhole && joining.some(({ client }) => !client)) return undefined;
  const staying = isWhole ? [] : current.filter(({ id }) => !leaving.map(Number).includes(id));
  const servers = [...new Map([...staying, ...joining].map((server) => [server.id, server])).values()];
  const addresses = new Set(servers.map(({ peer }) => formatAddress(peer)));
  return addresses.size === servers.length && servers.length <= MAX_SERVERS
    ? servers.sort((a, b) => a.id - b.id)
    : undefined;
}

/** Who should be in the ensemble. The leader brings the voters into line with it, one at a time. */
export class EnsembleConfig {
  lines: readonly string[] = [];
  participants: readonly string[] = [];
  version = 0n;
  /** A reconfig has been made, and zoo.cfg no longer decides. */
  isDynamic = false;
  /** An operator has chosen the voters since the participants were listed, by a forced recovery or a restore. */
  isOverridden = false;
  #foundedAt = 0;

  constructor(private readonly tree: Tree) {}

  get text(): string {
    return [...this.lines, `version=${this.version.toString(16)}`].join('\n');
  }

  get #node(): Znode {
    return this.tree.nodes.get(CONFIG_PATH) as Znode;
  }

  acceptsStaticLines(lines: readonly string[]): boolean {
    return !this.isDynamic && lines.join() !== this.lines.join();
  }

  /** A snapshot of 0.1.0 does not say in which cluster its list was made, so that is taken for the first one. */
  noteFounding(foundedAt: number, hasParent: boolean): void {
    if (foundedAt !== this.#foundedAt) [this.#foundedAt, this.isOverridden] = [foundedAt, hasParent];
  }

  set(lines: readonly string[]): void {
    const participants = participantsIn(lines);
    if (!haveSameNames(participants, this.participants)) this.isOverridden = false;
    this.lines = lines;
    this.participants = participants;
    this.version = this.tree.zxid;
    this.tree.setData(this.#node, Buffer.from(this.text).toString('latin1'), ANY_VERSION);
  }

  reconfigure(request: Reconfig, live: readonly string[], header: WriteHeader, reply: JuteWriter): Status {
    if (!header.has(WriteFlag.reconfig)) return Status.reconfigDisabled;
    if (!header.has(WriteFlag.ensemble)) return Status.unimplemented;
    if (request.fromVersion !== -1n && request.fromVersion !== this.version) return Status.badVersion;
    const servers = serversAfter(request, this.lines.map(entryOf));
    const voters = participantsOf(servers ?? []);
    if (!servers || voters.length < (header.has(WriteFlag.singleVoter) ? 1 : 2)) return Status.badArguments;
    if (voters.filter((name) => live.includes(name)).length < majorityOf(voters.length))
      return Status.newConfigNoQuorum;
    if (!permits(this.#node.acl, Permission.write, header)) return Status.noAuth;
    this.isDynamic = true;
    this.set(servers.map(formatServerEntry));
    writeStat(reply.binary(this.#node.data), this.#node);
    return Status.ok;
  }

  save(writer: JuteWriter): void {
    writer.strings(this.lines).long(this.version).boolean(this.isDynamic);
    // 0.1.0 reads no further, so the rest can be written at every version of the machine.
    writer.safeLong(this.#foundedAt).boolean(this.isOverridden);
  }

  load(reader: JuteReader): void {
    this.lines = reader.strings();
    this.participants = participantsIn(this.lines);
    this.version = reader.long();
    this.isDynamic = reader.boolean();
    if (reader.remaining === 0) return;
    this.#foundedAt = reader.safeLong();
    this.isOverridden = reader.boolean();
  }
}
