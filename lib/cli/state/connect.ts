import { Client } from '../../client-entry.js';
import { formatAddress, type Address } from '../../core/address.js';
import { credentialOptionsOf, type CallFlags } from '../operate/flags.js';

export interface ClientFlags extends CallFlags {
  readonly address: Address;
  readonly cluster?: string;
}

/** Lends `use` a client, and closes it afterwards. */
export async function withClient<T>(flags: ClientFlags, use: (client: Client) => Promise<T>): Promise<T> {
  const { secret, tls_cert: cert, tls_key: key = '', tls_ca: ca = '' } = await credentialOptionsOf(flags);
  const client = await Client.connect(formatAddress(flags.address), {
    cluster: flags.cluster,
    secret: secret?.map((one) => one.reveal()),
    tls: cert ? { cert, key, ca } : undefined,
    timeout: flags.timeout,
  });
  try {
    return await use(client);
  } finally {
    await client.close();
  }
}
