import assert from 'node:assert/strict';
import { writeFully } from '../../lib/storage/directory.js';

describe('writeFully', () => {
  it('goes on after short writes, and ends none in an empty part, which would cost a system call', async () => {
    const written = [];
    const write = async (position, parts) => {
      assert.notEqual(parts.at(-1).length, 0);
      const text = Buffer.concat(parts).toString('latin1', 0, 4);
      written.push([position, text]);
      return text.length;
    };
    await writeFully(
      { write },
      10,
      ['abc', '', 'def', ''].map((text) => Buffer.from(text)),
    );
    assert.deepEqual(written, [
      [10, 'abcd'],
      [14, 'ef'],
    ]);
  });
});
