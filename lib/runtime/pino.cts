/* A log line is written synchronously, so this file is CommonJS, for the sake of `require`. */

export = {
  load: () => require('pino') as typeof import('pino'),
};
