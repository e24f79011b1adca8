export { RateLimitStore, type RateLimitInfo } from './stores/express-rate-limit.js';
export { fastifyStore, type FastifyStore, type FastifyStoreCall } from './stores/fastify-rate-limit.js';
export type { RateLimitStoreOptions } from './stores/limiter.js';
export type { StoreOptions } from './stores/options.js';
