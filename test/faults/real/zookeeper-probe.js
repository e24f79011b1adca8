import { serve } from '../../../dist/lib/cli/demo/remote.js';
import { vitals } from './vitals.js';

/* Loaded ahead of `quorate zk-server`. It must not keep a server's process alive once that has stopped. */
serve({ vitals });
process.channel.unref();
