export type { Overview, Row } from '../operator/overview.js';
export type { Report } from '../operator/report.js';
export { adminHandler, type AdminHandler } from './handler.js';
