/// <reference types="node" preserve="true" />
export type { Outage, Step } from './client/outage.js';
export type { Overview, Row } from './client/overview.js';
export type { Report } from './protocol/report.js';
export { adminHandler, type AdminHandler } from './http/handler.js';
