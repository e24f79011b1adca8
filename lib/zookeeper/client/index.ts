export type { WaitOptions } from '../../core/wait-options.js';
export { Permission } from '../protocol/codes.js';
export { OPEN_ACL, type Acl, type AclEntry, type Identity, type Stat } from '../protocol/records.js';
export { digestAclEntry } from './arguments.js';
export type { ClientEvents } from './base.js';
export { ZooKeeperClient } from './client.js';
export { hasCode, ZooKeeperError, type ZooKeeperErrorCode } from './errors.js';
export type { ClientOptions, Credential, SaslLogin } from './settings.js';
export type * from './types.js';
