import { randomUUID, scrypt, timingSafeEqual } from 'node:crypto';
import { promisify } from 'node:util';
import { ReplicatedMap } from 'quorate';

const hashOf = (password, salt) => promisify(scrypt)(password, salt, 32);

/** The first to log in with a name owns it. */
export class Accounts {
  #byName;

  constructor(channel) {
    this.#byName = new ReplicatedMap(channel, 'accounts');
  }

  async admit(name, password) {
    if (typeof name !== 'string' || !/^\w{1,30}$/.test(name) || typeof password !== 'string') return false;
    const salt = randomUUID();
    const hash = (await hashOf(password, salt)).toString('hex');
    if (await this.#byName.compareAndSet(name, undefined, { salt, hash })) return true;
    const account = await this.#byName.get(name);
    return timingSafeEqual(await hashOf(password, account.salt), Buffer.from(account.hash, 'hex'));
  }
}
