import type { TlsOptions } from '../../../lib/core/env.js';
import { messageOf } from '../../../lib/core/errors.js';
import type { OptionProblem, OptionsOf, StackBase } from '../../../lib/core/layer.js';
import { option } from '../../../lib/core/options.js';
import { tlsWithCertificates, tlsWithKeys, type CertificateFiles } from '../../../lib/wire/credentials.js';
import { keysOf, type Keys } from '../../../lib/wire/keys.js';
import { whyCertificateIsBad } from '../../../lib/wire/certificate-check.js';

export const secretOptions = {
  secret: option
    .secrets()
    .optional()
    .describe(
      'A shared secret that authenticates and encrypts all traffic. If you list several, the first is used for sending and all are accepted.',
    ),
};

export const certificateOptions = {
  tls_cert: option.text().optional().describe("This member's certificate, as a PEM file, for mutual TLS."),
  tls_key: option.text().optional().describe('The private key of that certificate, as a PEM file.'),
  tls_ca: option
    .text()
    .optional()
    .describe(
      'The certificate authorities, as a PEM file. Any process with a certificate that they signed may join.',
    ),
  tls_reload_interval: option
    .duration({ min: 10 })
    .default(10_000)
    .describe('How often the three TLS files are read again.'),
};

type Options = OptionsOf<typeof secretOptions> & Partial<OptionsOf<typeof certificateOptions>>;

const FILES = ['tls_cert', 'tls_key', 'tls_ca'] as const;

export function checkCertificates(options: Options): OptionProblem | undefined {
  const [given, missing] = [FILES.find((name) => options[name]), FILES.find((name) => !options[name])];
  return (
    given &&
    missing && { option: given, message: `Mutual TLS takes ${FILES.join(', ')}. Set ${missing} too.` }
  );
}

/**
 * Holds a transport's keys and TLS settings, and reloads its certificates. Connections use certificates if there are
 * any. Everything else uses the secret.
 */
export class TransportSecurity {
  keys: readonly Keys[] = [];
  /** The settings for the next connection. Undefined if traffic is not protected. */
  tls: TlsOptions | undefined;
  /** Why other members will refuse this one's certificate. It runs all the same, and joins once the files are renewed. */
  problem: string | undefined;
  readonly #files: CertificateFiles | undefined;

  constructor(
    private readonly stack: StackBase,
    private readonly options: Options,
  ) {
    this.#files = options.tls_cert ? (options as CertificateFiles) : undefined;
    if (this.#files || options.secret?.length)
      stack.env.network.checkTls?.(this.#files ? 'certificate' : 'secret', 'listener');
  }

  async open(): Promise<void> {
    this.keys = this.options.secret?.map(keysOf) ?? [];
    if (this.#files) this.tls = await tlsWithCertificates(this.stack.env.disk, this.#files);
    else if (this.keys.length > 0) this.tls = tlsWithKeys(this.keys);
  }

  start(): void {
    if (!this.#files) return;
    this.#review(this.#files);
    this.#reloadLater(this.#files);
  }

  #review(files: CertificateFiles): void {
    const { env, log } = this.stack;
    const problem = whyCertificateIsBad(this.tls ?? {}, env.clock.wallTime(), {
      subject: `This member's own certificate ${files.tls_cert}`,
      purposes: ['server', 'client'],
      authorities: 'tls_ca',
    });
    if (problem && problem !== this.problem)
      log.warn({}, `${problem} The files are read again without a restart.`);
    this.problem = problem;
  }

  #reloadLater(files: CertificateFiles): void {
    const { stack } = this;
    stack.env.clock.after(this.options.tls_reload_interval as number, () =>
      stack.whenDone(
        tlsWithCertificates(stack.env.disk, files).finally(() => this.#reloadLater(files)),
        (tls) => {
          if (tls.cert !== this.tls?.cert || tls.ca !== this.tls?.ca)
            stack.log.info({}, 'Took up new certificates');
          this.tls = tls;
          this.#review(files);
        },
        (error) => {
          stack.drop(`new certificates, and kept the old. ${messageOf(error)}`);
          this.#review(files);
        },
      ),
    );
  }
}
