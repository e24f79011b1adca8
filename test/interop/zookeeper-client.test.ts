import { clientEnsembleSuite } from '../support/zk-client-ensemble-suite.js';
import { clientSuite } from '../support/zk-client-suite.js';
import { copySuite } from '../support/zk-copy-suite.js';

for (const kind of ['apache', 'quorate']) {
  describe(`the ZooKeeper client on one ${kind} server`, () => clientSuite(kind));
  describe(`the ZooKeeper client on an ensemble of ${kind} servers`, () => clientEnsembleSuite(kind));
}

describe('quorate zk copy from apache to quorate', () => copySuite('apache', 'quorate'));
describe('quorate zk copy from quorate to apache', () => copySuite('quorate', 'apache'));
