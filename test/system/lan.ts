import { Lan } from '../support/lan.js';

/** Call it inside `describe`. Each test gets hosts of its own. */
export function lan() {
  const network = new Lan();
  afterEach(() => network.close());
  return { host: () => network.host(), inHub: () => network.inHub() };
}
