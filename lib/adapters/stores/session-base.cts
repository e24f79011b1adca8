/*
 * express-session needs a store to inherit from its `Store`, and a Fastify application does not have that package. This
 * file is CommonJS so that the `require` may fail, also in a bundle.
 */

function load(): unknown {
  try {
    return (require('express-session') as { Store: unknown }).Store;
  } catch (error) {
    if (!String(error).includes('express-session')) throw error;
    return (require('node:events') as typeof import('node:events')).EventEmitter;
  }
}

export = load();
