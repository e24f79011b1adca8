import { clientSuite } from '../support/zk-client-suite.js';

describe('the ZooKeeper client', () => clientSuite('quorate'));
