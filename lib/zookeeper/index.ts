/// <reference types="node" preserve="true" />
export type { ZooConfig } from './config/load.js';
export type { Role } from './server/role.js';
export { ZooKeeperServer, type ServerEvents, type ServerOptions } from './server/main/server.js';
export * from './client/index.js';
