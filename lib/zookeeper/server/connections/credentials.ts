import { createHash } from 'node:crypto';
import type { ClientConnection, Random } from '../../../core/env.js';
import { NO_BYTES } from '../../../core/message.js';
import type { Settings } from '../../config/settings.js';
import { Status } from '../../protocol/codes.js';
import { DigestMd5Server } from '../../protocol/digest-md5.js';
import type { Caller } from '../../state/acl.js';
import { LimitError, serverLimits } from '../limits.js';

/** Who a connection has shown itself to be. It belongs to the connection: a client proves it again at the next. */
export class Credentials {
  /** Replaced, and never changed. */
  caller: Caller;
  /** Whether it has an identity in one of the schemes that the server demands, if that demands any. */
  isSufficient = false;
  #sasl: DigestMd5Server | undefined;

  constructor(
    private readonly settings: Settings,
    private readonly socket: ClientConnection,
    private readonly random: Random,
  ) {
    this.caller = { identities: [], isSuper: settings.skipAcl };
    const { remote, subject } = socket;
    this.#add('ip', remote.host, false);
    if (subject) this.#add('x509', subject, subject === settings.x509SuperUser);
  }

  /** As in ZooKeeper, any digest password is accepted. A wrong one only yields an identity that no ACL names. */
  authenticate(scheme: string, secret: Buffer): Status {
    if (scheme === 'ip' || (scheme === 'x509' && this.socket.subject)) return Status.ok;
    if (scheme !== 'digest') return Status.authFailed;
    const [user = ''] = secret.toString().split(':', 1);
    const id = `${user}:${createHash('sha1').update(secret).digest('base64')}`;
    this.#add('digest', id, id === this.settings.superDigest);
    return Status.ok;
  }

  /** One round of SASL. A server with no users answers with no token, and the client stays anonymous. */
  saslStep(token: Buffer | null): { readonly status: Status; readonly challenge: Buffer | null } {
    const { saslUsers, saslSuperUsers, allowSaslFailedClients, requiredSchemes } = this.settings;
    if (!saslUsers) return { status: Status.ok, challenge: null };
    const step = (this.#sasl ??= new DigestMd5Server(saslUsers, this.random)).step(token ?? NO_BYTES);
    if (step?.user !== undefined) this.#add('sasl', step.user, saslSuperUsers.includes(step.user));
    if (step) return { status: Status.ok, challenge: step.challenge };
    if (requiredSchemes.includes('sasl')) return { status: Status.saslRequired, challenge: null };
    return { status: allowSaslFailedClients ? Status.ok : Status.authFailed, challenge: null };
  }

  #add(scheme: string, id: string, isSuper: boolean): void {
    const known = this.caller.identities;
    if (known.some((identity) => identity.scheme === scheme && identity.id === id)) return;
    const { identities: most, identityLength } = serverLimits;
    if (known.length >= most || id.length > identityLength)
      throw new LimitError(`A connection may have ${most} identities, of ${identityLength} characters each.`);
    const identities = [...known, { scheme, id }];
    // ZooKeeper marks a superuser with an identity, which whoAmI shows. No ACL can name it.
    if (isSuper && !known.some((identity) => identity.scheme === 'super'))
      identities.push({ scheme: 'super', id: scheme === 'x509' ? id : '' });
    this.caller = { identities, isSuper: isSuper || this.caller.isSuper };
    const required = this.settings.requiredSchemes;
    this.isSufficient ||= required.length === 0 || required.includes(scheme);
  }
}
