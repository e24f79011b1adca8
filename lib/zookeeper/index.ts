export type { ZooConfig } from './config/load.js';
export type { Role } from './server/processors.js';
export { ZooKeeperServer, type ServerEvents, type ServerOptions } from './server/server.js';
export * from './client/index.js';
