import { expect } from 'chai';
import fc from 'fast-check';
import { SeededRandom } from '../../lib/simulation/random.js';
import { DigestMd5Client, DigestMd5Server, proofsOf } from '../../lib/zookeeper/protocol/digest-md5.js';

const EMPTY = Buffer.alloc(0);
const users = new Map([
  ['alice', 'secret'],
  ['zoë', 'pässword'],
]);

function begin(user = 'alice', password = 'secret', known = users, seed = 1) {
  const server = new DigestMd5Server(known, new SeededRandom(seed));
  const client = new DigestMd5Client(user, password, new SeededRandom('client'));
  const { challenge } = server.step(client.step(EMPTY).response);
  return { server, client, challenge, response: client.step(challenge).response };
}

/** A response whose proof is right for whatever it claims. */
function respond(challenge, claims = {}, extra = '') {
  const exchange = {
    ...{ user: 'alice', password: 'secret', realm: 'zk-sasl-md5', digestUri: 'zookeeper/zk-sasl-md5' },
    ...{ nonce: /nonce="(.*?)"/.exec(challenge)[1], cnonce: 'abc', ...claims },
  };
  const { user, realm, nonce, digestUri, authzid } = exchange;
  return Buffer.from(
    `username="${user}", realm="${realm}", nonce="${nonce}", cnonce="abc", nc=00000001,` +
      `digest-uri="${digestUri}",response=${proofsOf(exchange).response}` +
      `${authzid ? `,authzid="${authzid}"` : ''}${extra}`,
    'latin1',
  );
}

describe('SASL DIGEST-MD5', () => {
  it('gives the proofs of the example in RFC 2831', () => {
    const proofs = proofsOf({
      user: 'chris',
      password: 'secret',
      realm: 'elwood.innosoft.com',
      nonce: 'OA6MG9tEQGm2hh',
      cnonce: 'OA6MHXh6VqTrRk',
      digestUri: 'imap/elwood.innosoft.com',
    });
    expect(proofs).to.eql({
      response: 'd388dad90d4bbd760a152321f2143af7',
      rspauth: 'ea40f60335c427b5527b84dbabcdfffd',
    });
  });

  it('lets each side prove itself to the other, whatever the name and password', () => {
    const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: fc.constantFrom(...'"\\,=é: ') }));
    const login = fc.property(text, text, (user, password) => {
      const { server, client, response } = begin(user, password, new Map([[user, password]]));
      const answer = server.step(response);
      expect(answer.user).to.equal(user);
      expect(client.step(answer.challenge)).to.eql({ response: EMPTY, done: true });
    });
    fc.assert(login, { seed: 1, numRuns: 300 });
  });

  it('takes a Latin-1 password hashed as UTF-8, as kazoo sends it', () => {
    const { server, challenge } = begin();
    const [user, password] = ['zoë', 'pässword'].map((text) => Buffer.from(text).toString('latin1'));
    expect(server.step(respond(challenge, { user, password })).user).to.equal('zoë');
  });

  it('takes an authzid that is the user', () => {
    const { server, challenge } = begin();
    expect(server.step(respond(challenge, { authzid: 'alice' })).user).to.equal('alice');
  });

  for (const [what, claims, extra] of [
    ['a wrong password', { password: 'guess' }],
    ['an unknown user with an empty password', { user: 'nobody', password: '' }],
    ["another user's authzid", { authzid: 'super' }],
    ['another realm', { realm: 'other' }],
    ['another service', { digestUri: 'imap/zk-sasl-md5' }],
    ['a nonce that it did not give', { nonce: 'chosen' }],
    ['a protection that it did not offer', {}, ',qop=auth-conf'],
    ['a repeated directive', {}, ',USERNAME="alice"'],
    ['an oversized token', {}, `,padding=${'x'.repeat(4096)}`],
  ]) {
    it(`refuses ${what}, and allows no second try`, () => {
      const { server, challenge } = begin();
      expect(server.step(respond(challenge, claims, extra))).to.be.undefined;
      expect(server.step(respond(challenge))).to.be.undefined;
    });
  }

  it('refuses a replayed response', () => {
    const { server, response } = begin();
    expect(server.step(response).user).to.equal('alice');
    expect(server.step(response)).to.be.undefined;
    expect(begin('alice', 'secret', users, 2).server.step(response)).to.be.undefined;
  });

  it('makes the client refuse a server that does not know the password', () => {
    for (const answer of ['', `rspauth=${'0'.repeat(32)}`, 'rspauth=0']) {
      expect(begin().client.step(Buffer.from(answer))).to.be.undefined;
    }
  });

  it('makes the client refuse a challenge that it cannot meet', () => {
    for (const challenge of ['algorithm=md5-sess', 'nonce=n', 'nonce=n,algorithm=md5-sess,qop="auth-conf"']) {
      expect(new DigestMd5Client('a', 'b', new SeededRandom(1)).step(Buffer.from(challenge))).to.be.undefined;
    }
  });

  it('fails on arbitrary tokens, and never throws', () => {
    const pieces = fc.constantFrom(...'username nonce rspauth response __proto__ = " \\ , é'.split(' '), ' ');
    const tokens = fc.oneof(fc.uint8Array(), fc.string({ unit: pieces, size: 'large' }));
    const refused = fc.property(tokens, (token) => {
      const { server, client } = begin();
      expect(server.step(Buffer.from(token))).to.be.undefined;
      expect(client.step(Buffer.from(token))).to.be.undefined;
    });
    fc.assert(refused, { seed: 1, numRuns: 1000 });
  });
});
