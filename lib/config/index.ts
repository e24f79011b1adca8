export { stackJsonSchema, type JsonSchema } from './json-schema.js';
export { loadStack, type LoadedStack, type LoadOptions } from './load.js';
export type { StackObject } from './object.js';
export type { Properties } from './model/placeholders.js';
export { layerReference } from './reference.js';
export type { StackSource } from './source.js';
export { suggest } from '../util/suggest.js';
export { stackToJson } from './to-json.js';
