import { expect } from 'chai';
import { describeText } from '../../lib/config/source.js';

describe('a malformed stack does not show its secret', () => {
  for (const [text, complaint] of [
    [`{ "secret": 'hunter2' }`, 'column 13 (text in single quotes)'],
    ['{ "secret": hunter2 }', 'a bare word'],
    ['{ "secret" "hunter2" }', 'text in double quotes'],
    ['{ "protocols": [[{ "secret": "hunter2" }]] }', 'An array is not a layer'],
    ['{ "protocols": ["secret=hunter2"] }', 'A string is not a layer'],
    ['<config><TCP/> secret="hunter2"/></config>', 'does not belong'],
    ['<config><TCP secret=hunter2/></config>', 'not well-formed'],
    ['secret=hunter2', 'begins with neither'],
  ]) {
    it(text, () => {
      expect(() => describeText(text, 'stack', { rootMayBeLayer: false }))
        .to.throw(complaint)
        .with.property('message')
        .that.does.not.include('hunter2');
    });
  }
});
