import { inspect } from 'node:util';
import { expect } from 'chai';
import { option } from '../../lib/core/options.js';

function reads(schema, pairs) {
  for (const [written, meant] of pairs) {
    it(`reads ${inspect(written)}`, () => expect(schema.parse(written)).to.deep.equal(meant));
  }
}

function refuses(schema, complaint, values) {
  for (const written of values) {
    it(`refuses ${inspect(written)}`, () => {
      expect(schema.safeParse(written).error?.issues[0].message).to.include(complaint);
    });
  }
}

describe('option types', () => {
  describe('duration', () => {
    reads(option.duration(), [
      [250, 250],
      ['250', 250],
      ['250ms', 250],
      [' 1.5 S ', 1500],
      ['2m', 120_000],
      ['1d', 86_400_000],
    ]);
    refuses(option.duration(), 'is not a duration', [
      'soon',
      '1,5s',
      '1.5',
      1.5,
      '2k',
      '1constructor',
      NaN,
      true,
    ]);
    refuses(option.duration(), 'is out of range', [0, '-5s', '25d']);
    reads(option.duration({ min: 0 }), [['0', 0]]);
  });

  describe('size', () => {
    reads(option.size(), [
      ['60K', 60_000],
      ['2m', 2_000_000],
      ['1.5MB', 1_500_000],
      ['4MiB', 4 * 2 ** 20],
    ]);
    refuses(option.size(), 'is not a size', ['60.000', '60,000', '4s']);
    refuses(option.size({ max: 1000 }), 'use 1 to 1000 bytes', ['2K']);
  });

  describe('integer', () => {
    reads(option.integer({ min: -1 }), [
      [' 7800 ', 7800],
      ['-1', -1],
      [0, 0],
    ]);
    refuses(option.integer(), 'is not a whole number', ['7.5', 7.5, '7k', '0x10', Infinity]);
  });

  describe('flag', () => {
    reads(option.flag(), [
      ['TRUE', true],
      [' false ', false],
      ['yes', true],
      [false, false],
    ]);
    refuses(option.flag(), 'is not true or false', ['ture', 2]);
  });

  describe('text and choice', () => {
    reads(option.text(), [
      [' data/A ', 'data/A'],
      [7, '7'],
    ]);
    refuses(option.text(), 'control character', ['C:\temp\node']);
    reads(option.choice('fast', 'safe'), [[' SAFE', 'safe']]);
    refuses(option.choice('fast', 'safe'), 'is not one of fast, safe', ['slow']);
  });

  describe('names', () => {
    reads(option.names(), [
      ['A, B,', ['A', 'B']],
      [
        ['A', 'B,C'],
        ['A', 'B', 'C'],
      ],
      [[], []],
    ]);
    refuses(option.names(), 'different names', ['A,B,A', [1]]);
  });

  describe('addresses', () => {
    reads(option.addresses(), [
      [
        'db1:7800, db2[7801]',
        [
          { host: 'db1', port: 7800 },
          { host: 'db2', port: 7801 },
        ],
      ],
      [
        ['[::1]:1', '::1[2]'],
        [
          { host: '::1', port: 1 },
          { host: '::1', port: 2 },
        ],
      ],
    ]);
    refuses(option.addresses(), 'host:port', ['db1', 'db1:0', 'db1:65536', '::1:7800', 'a:1 b:2', 'a:1;b:2']);
  });
});
