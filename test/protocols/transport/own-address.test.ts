import { expect } from 'chai';
import { OwnAddress } from '../../../protocols/transport/endpoint/own-address.js';
import { logged, simulated } from '../../support/sim.js';

const INTERFACES = { docker0: '172.17.0.1', wg0: '10.8.0.2', eth0: '192.168.1.5', eth1: '10.9.1.5' };

describe('A selector that fits several interfaces', () => {
  for (const [what, { peers = [], gateway, names = Object.keys(INTERFACES) }, expected, level] of [
    ['the one that leads to the peers', { peers: ['10.9.1.7'], gateway: 'eth0' }, 'eth1', 'info'],
    ['the one that leads to a name', { peers: ['absent.test', 'db.test'], gateway: 'eth0' }, 'eth1', 'info'],
    ['the one that is listed itself', { peers: ['192.168.1.7', '192.168.1.8', '10.9.1.5'] }, 'eth1', 'info'],
    ['a tunnel that leads to the peers', { peers: ['10.8.0.3'], gateway: 'eth0' }, 'wg0', 'info'],
    ['the one with the default route', { peers: ['absent.test'], gateway: 'eth1' }, 'eth1', 'info'],
    ['one that is no bridge or tunnel', {}, 'eth0', 'warn'],
    ['a bridge, if there is nothing else', { names: ['docker0'] }, 'docker0', 'warn'],
  ]) {
    it(
      `takes ${what}, and says so`,
      simulated(
        async (sim) => {
          sim.dns.set('db.test', ['10.9.1.7']);
          const interfaces = () => names.map((name) => ({ name, ip: INTERFACES[name] }));
          const subnetOf = (ip) => ip.replace(/\d+$/, '');
          const sourceFor = async (to) =>
            interfaces().find(({ ip }) => subnetOf(ip) === subnetOf(to))?.ip ?? INTERFACES[gateway];
          const ip = await sim.start('A', (env) => {
            const network = { ...env.network, interfaces, sourceFor };
            const own = new OwnAddress({ env: { ...env, network }, log: env.log });
            own.peers.push(...peers);
            return own.open('bind_addr', 'SITE_LOCAL');
          });
          expect(ip).to.equal(INTERFACES[expected]);
          expect(logged(sim)).to.include(`chose ${ip} (${expected})`);
          expect(sim.logs.map((line) => line.level)).to.eql([level]);
        },
        { runs: 1 },
      ),
    );
  }
});
