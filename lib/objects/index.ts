/// <reference types="node" preserve="true" />
export { ObjectClient, ObjectError, type ObjectClientOptions, type RemoteObject } from './client.js';
export type { Fetch } from './failover-transport.js';
export type { Handler } from './http.js';
export { deleteObject } from './methods.js';
export { objectLimits, type HttpReply, type Reply } from './protocol.js';
export { ObjectService, type Authorization, type ObjectDefinition, type ObjectStats } from './service.js';
