import type { Env, TlsOptions } from '../../../core/env.js';
import { DropCounter } from '../../../stack/drop-counter.js';
import { every } from '../../../util/timing.js';
import { whyCertificateIsBad } from '../../../wire/certificate-check.js';
import { whyTlsFailed } from '../../../wire/connection-failure.js';

const REVIEW_MS = 10_000;

/**
 * Logs when the server's own certificate is out of date, now or later. Returns the handler that logs why a client's
 * handshake failed.
 */
export function watchTls({ clock, log }: Env, tls: TlsOptions): (error: Error) => void {
  const subject = "This server's own certificate in ssl.keyStore.location";
  let problem: string | undefined;
  function review(): void {
    const found = whyCertificateIsBad(tls, clock.wallTime(), { subject, purposes: ['server'] });
    if (found && found !== problem) log.warn({}, `${found} The file is read only when the server starts.`);
    problem = found;
  }
  review();
  every(clock, REVIEW_MS, review);
  const drops = new DropCounter(clock);
  return (error) => drops.count(log, `a client of secureClientPort: ${whyTlsFailed(error)}.`);
}
