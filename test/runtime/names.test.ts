import { expect } from 'chai';
import { addressesOf } from '../../lib/runtime/dns.js';
import {
  hasOtherSources,
  listedAddresses,
  namesToTry,
  queryLimits,
} from '../../lib/runtime/resolver-config.js';
import { SharedRequests } from '../../lib/runtime/shared-requests.js';

describe('resolving names without getaddrinfo', () => {
  it('finds every address of a name or alias in the hosts file, in any case', () => {
    const text = '10.0.0.1\tdb.shop DB # old\r\n# 10.0.0.2 db\n10.0.0.3 db2 # db\nfd00::1 db\nnonsense db';
    expect(listedAddresses('Db.', text)).to.eql(['10.0.0.1', 'fd00::1']);
    expect(listedAddresses('old', text)).to.eql([]);
  });

  it('tries the search domains before or after the name itself, by ndots', () => {
    const tried = (name, text, env = {}) => namesToTry(name, text, env, 'pod.own').join(' ');
    expect(tried('db', 'domain old\nsearch a b. ; c')).to.equal('db.a db.b db');
    expect(tried('db.x', 'search a')).to.equal('db.x db.x.a');
    expect(tried('db.x', 'search a\noptions edns0 ndots:5')).to.equal('db.x.a db.x');
    expect(tried('db.x.', 'search a\noptions ndots:5')).to.equal('db.x');
    expect(tried('db', 'search .')).to.equal('db');
    expect(tried('db', '')).to.equal('db.own db');
    expect(tried('db', 'search a', { LOCALDOMAIN: 'e', RES_OPTIONS: 'ndots:0' })).to.equal('db db.e');
  });

  it('waits for a name server as long as resolv.conf says', () => {
    expect(queryLimits('', {})).to.eql({ timeout: 5000, tries: 2 });
    expect(queryLimits('options timeout:1 attempts:4', { RES_OPTIONS: 'attempts:0' })).to.eql({
      timeout: 1000,
      tries: 1,
    });
  });

  it('leaves a name to the system only if that has further sources', () => {
    expect(hasOtherSources('passwd: sss\nhosts: files [!UNAVAIL=return] dns # mdns', 'linux')).to.be.false;
    expect(hasOtherSources('', 'linux')).to.be.false;
    expect(hasOtherSources('hosts: files mdns4_minimal [NOTFOUND=return] dns', 'linux')).to.be.true;
    expect(hasOtherSources('', 'darwin')).to.be.true;
  });

  it('asks no server for an address, or for localhost', async () => {
    const found = await Promise.all(
      ['::1', '127.1', '0', 'shop.localhost', ''].map((name) => addressesOf(name)),
    );
    expect(found).to.eql([['::1'], ['127.0.0.1'], ['0.0.0.0'], ['127.0.0.1', '::1'], []]);
  });

  it('shares a request, and cancels it when the last caller gives up', async () => {
    const requests = new SharedRequests();
    const started = [];
    const start = (unwanted) => new Promise((answer) => started.push({ unwanted, answer }));
    const callers = [new AbortController(), new AbortController()];
    const answers = callers.map(({ signal }) => requests.ask('db', signal, start));
    callers[0].abort();
    expect([await answers[0], started.length, started[0].unwanted.aborted]).to.eql([[], 1, false]);
    callers[1].abort();
    expect([await answers[1], started[0].unwanted.aborted]).to.eql([[], true]);

    const later = requests.ask('db', undefined, start);
    started[1].answer(['10.0.0.1']);
    expect(await later).to.eql(['10.0.0.1']);
  });
});
