/*
 * The drivers are optional peers, loaded on first use. This file is CommonJS for the sake of `require`, which does not
 * wait for libuv's pool. A bundler takes in a driver that is installed, and passes over a missing one only if its
 * `require` stands directly within `try`.
 */

export = {
  pg(failed: (cause: unknown) => never): typeof import('pg') {
    try {
      return require('pg') as typeof import('pg');
    } catch (cause) {
      return failed(cause);
    }
  },
  mysql2(failed: (cause: unknown) => never): typeof import('mysql2') {
    try {
      return require('mysql2') as typeof import('mysql2');
    } catch (cause) {
      return failed(cause);
    }
  },
};
