/* This entry point of avsc leaves out its services, files and streams. It has no typings, so this file gives it some. */

export = require('avsc/etc/browser/avsc-types') as Pick<typeof import('avsc'), 'Type'>;
