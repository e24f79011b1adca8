import { Buffer } from 'node:buffer';
import { createHash, timingSafeEqual } from 'node:crypto';
import type { Random } from '../../core/env.js';

// SASL DIGEST-MD5 (RFC 2831), for authentication only. What is hashed must be the very bytes that were
// sent, so directives are held as Latin-1 strings: one character for each byte.

const REALM = 'zk-sasl-md5';
const DIGEST_URI = `zookeeper/${REALM}`;
const FIRST_USE = '00000001';
const NONCE_BYTES = 30;
/** The RFC's bound on a response. Challenges are shorter still. */
export const MAX_TOKEN_BYTES = 4096;
const EMPTY = Buffer.alloc(0);

const DIRECTIVE =
  /([\w-]+)[ \t\r\n]*=[ \t\r\n]*(?:"((?:[^"\\]|\\[^])*)"|([^", \t\r\n]+))[ \t\r\n]*(?:,|$)|[, \t\r\n]+/y;

/** Undefined if the token is malformed, or says anything twice. */
function parseDirectives(token: Buffer): Map<string, string> | undefined {
  if (token.length >= MAX_TOKEN_BYTES) return undefined;
  const text = token.toString('latin1');
  const pattern = new RegExp(DIRECTIVE);
  const directives = new Map<string, string>();
  while (pattern.lastIndex < text.length) {
    const match = pattern.exec(text);
    if (!match) return undefined;
    const [, name, quoted = '', bare] = match;
    if (name === undefined) continue;
    if (directives.has(name.toLowerCase())) return undefined;
    directives.set(name.toLowerCase(), bare ?? quoted.replace(/\\([^])/g, '$1'));
  }
  return directives;
}

const quoted = (value: string): string => `"${value.replace(/["\\]/g, '\\$&')}"`;
const toToken = (...directives: string[]): Buffer => Buffer.from(directives.join(','), 'latin1');
const newNonce = (random: Random): string => random.bytes(NONCE_BYTES).toString('base64');
const inUtf8 = (text: string): string => Buffer.from(text).toString('latin1');

/** The RFC hashes a name or password as Latin-1 if it fits, and as UTF-8 otherwise. */
const asRfcHashes = (text: string): string => (/[\u0100-\uffff]/.test(text) ? inUtf8(text) : text);

const md5 = (parts: readonly string[], output: 'hex' | 'binary' = 'hex'): string =>
  createHash('md5').update(parts.join(':'), 'latin1').digest(output);

function sameProof(given: string | undefined, expected: string): boolean {
  if (given?.length !== expected.length) return false;
  return timingSafeEqual(Buffer.from(given, 'latin1'), Buffer.from(expected, 'latin1'));
}

export interface Exchange {
  readonly user: string;
  readonly password: string;
  readonly realm: string;
  readonly nonce: string;
  readonly cnonce: string;
  readonly digestUri: string;
  readonly authzid?: string | undefined;
}

/** What each side sends to show that it knows the password (sections 2.1.2.1 and 2.1.3). */
export function proofsOf(exchange: Exchange): { response: string; rspauth: string } {
  const { user, password, realm, nonce, cnonce, digestUri, authzid } = exchange;
  const secret = md5([user, realm, password], 'binary');
  const sessionKey = md5([secret, nonce, cnonce, ...(authzid === undefined ? [] : [authzid])]);
  const proof = (method: string) =>
    md5([sessionKey, nonce, FIRST_USE, cnonce, 'auth', md5([method, digestUri])]);
  return { response: proof('AUTHENTICATE'), rspauth: proof('') };
}

/** One login, on the server's side. */
export class DigestMd5Server {
  readonly #users: ReadonlyMap<string, string>;
  readonly #nonce: string;
  #stage: 'new' | 'challenged' | 'over' = 'new';

  constructor(users: ReadonlyMap<string, string>, random: Random) {
    this.#users = users;
    this.#nonce = newNonce(random);
  }

  /** Takes the client's token. `user` is set once it has proved itself. Undefined is failure, which is final. */
  step(token: Buffer): { challenge: Buffer; user?: string } | undefined {
    if (this.#stage === 'over') return undefined;
    if (this.#stage === 'challenged') {
      // A nonce allows one guess.
      this.#stage = 'over';
      return this.#verify(token);
    }
    // A first token that is not empty tries to resume an earlier login. It gets a new challenge (section 2.2.2).
    this.#stage = 'challenged';
    const offer = ['qop="auth"', 'charset=utf-8', 'algorithm=md5-sess'];
    return { challenge: toToken(`realm="${REALM}"`, `nonce="${this.#nonce}"`, ...offer) };
  }

  #verify(token: Buffer): { challenge: Buffer; user: string } | undefined {
    const directives = parseDirectives(token);
    if (!directives) return undefined;
    const {
      username,
      realm,
      nonce,
      cnonce,
      nc,
      qop = 'auth',
      authzid,
      response,
    } = Object.fromEntries(directives);
    const digestUri = directives.get('digest-uri');
    if (username === undefined || !cnonce || digestUri?.toLowerCase() !== DIGEST_URI) return undefined;
    if (realm !== REALM || nonce !== this.#nonce || nc !== FIRST_USE || qop !== 'auth') return undefined;
    if (authzid !== undefined && authzid !== username) return undefined;

    const user = Buffer.from(username, 'latin1').toString();
    const password = this.#users.get(user);
    const exchange = { realm, nonce, cnonce, digestUri, authzid };
    // kazoo's library always hashes UTF-8. An unknown user costs the same work, so timing does not reveal names.
    const [proved] = [asRfcHashes, inUtf8]
      .map((encode) => proofsOf({ ...exchange, user: encode(user), password: encode(password ?? '') }))
      .filter((proofs) => sameProof(response, proofs.response));
    if (!proved || password === undefined) return undefined;
    return { challenge: toToken(`rspauth=${proved.rspauth}`), user };
  }
}

/** One login, on the client's side. It opens with an empty token, which `step` gives for an empty challenge. */
export class DigestMd5Client {
  readonly #user: string;
  readonly #password: string;
  readonly #cnonce: string;
  #stage: 'new' | 'opened' | { readonly rspauth: string } | 'over' = 'new';

  constructor(user: string, password: string, random: Random) {
    this.#user = user;
    this.#password = password;
    this.#cnonce = newNonce(random);
  }

  /**
   * Takes the server's token. Once `done`, the server has proved that it knows the password too, and nothing
   * more is sent. Undefined is failure, which is final.
   */
  step(challenge: Buffer): { response: Buffer; done: boolean } | undefined {
    const stage = this.#stage;
    if (stage === 'new' && challenge.length === 0) {
      this.#stage = 'opened';
      return { response: EMPTY, done: false };
    }
    this.#stage = 'over';
    const directives = parseDirectives(challenge);
    if (!directives || stage === 'over') return undefined;
    if (typeof stage === 'string') return this.#answer(directives);
    return sameProof(directives.get('rspauth'), stage.rspauth) ? { response: EMPTY, done: true } : undefined;
  }

  #answer(directives: Map<string, string>): { response: Buffer; done: false } | undefined {
    const { realm = REALM, nonce, qop = 'auth', algorithm, charset } = Object.fromEntries(directives);
    if (!nonce || algorithm !== 'md5-sess' || !qop.split(/[\s,]+/).includes('auth')) return undefined;
    const cnonce = this.#cnonce;
    const credentials = { user: asRfcHashes(this.#user), password: asRfcHashes(this.#password) };
    const { response, rspauth } = proofsOf({ ...credentials, realm, nonce, cnonce, digestUri: DIGEST_URI });
    this.#stage = { rspauth };

    const takesUtf8 = charset?.toLowerCase() === 'utf-8';
    const texts = {
      username: takesUtf8 ? inUtf8(this.#user) : credentials.user,
      realm,
      nonce,
      cnonce,
      'digest-uri': DIGEST_URI,
    };
    const token = toToken(
      ...(takesUtf8 ? ['charset=utf-8'] : []),
      ...Object.entries(texts).map(([name, text]) => `${name}=${quoted(text)}`),
      `nc=${FIRST_USE},qop=auth,response=${response}`,
    );
    return { response: token, done: false };
  }
}
