import { expect } from 'chai';
import { SaxesParser } from 'saxes';
import { chart } from './chart.js';
import { compare } from './compare.js';
import { plan } from './plan.js';
import { table } from './report.js';
import { median, percentile } from './statistics.js';
import { GROWTH_SUITES, SUITES } from './suites.js';

const ours = (key: string, ...values: number[]) => ({ system: 'Quorate', key, values });
const peer = (system: string, key: string, ...values: number[]) => ({ system, peer: true, key, values });

const SERIES = [ours('a', 40, 10, 20), ours('b', 80), peer('X', 'a', 5), peer('Y', 'a', 40)];
const ROW = { label: 'Work', key: 'a', unit: 'ms', better: 'higher' };

const sectionsOf = (changes: object) => compare([{ title: 'T', rows: [{ ...ROW, ...changes }] }], SERIES);
const rowOf = (changes: object) => sectionsOf(changes)[0].rows[0];

describe('the benchmark report', () => {
  it('takes medians and percentiles in numeric order', () => {
    expect([median([100, 9, 20]), median([4, 1, 2, 10])]).to.deep.equal([20, 3]);
    const values = Array.from({ length: 200 }, (_, index) => 200 - index);
    expect([percentile(values, 50), percentile(values, 99)]).to.deep.equal([100, 198]);
  });

  it('compares with the best peer, whichever way is better', () => {
    expect(rowOf({}).ratio).to.equal(0.5);
    expect(rowOf({ better: 'lower' }).ratio).to.equal(0.25);
  });

  it('compares with the peer and the figure that a row names', () => {
    expect(rowOf({ against: 'X' }).ratio).to.equal(4);
    expect(rowOf({ key: 'b', peerKey: 'a' }).ratio).to.equal(2);
  });

  it('divides by our own figures, and leaves out what was not measured', () => {
    expect(rowOf({ relativeTo: ['b', 'absent'] }).relatives).to.deep.equal([{ label: 'b', ratio: 0.25 }]);
    expect(sectionsOf({ key: 'absent' })).to.deep.equal([]);
  });

  it('prints a Markdown table without empty columns', () => {
    expect(table([rowOf({ key: 'b', label: 'a|b' })]).split('\n')).to.deep.equal([
      '| Work | Unit | Median |',
      '| ---- | ---- | -----: |',
      '| a\\|b | ms   |     80 |',
    ]);
  });

  it('prints a figure of zero', () => {
    const [{ rows }] = compare([{ title: 'T', rows: [{ ...ROW, better: 'lower' }] }], [ours('a', 0, 0, 0)]);
    expect(table(rows)).to.include('| Work | ms   |      0 |');
  });

  it('says how far the launches differed, and whether a goal is met', () => {
    expect(table([rowOf({})])).to.include('10 to 40');
    expect(table([rowOf({ against: 'X', goal: 4 })])).to.include('4×, met');
    expect(table([rowOf({ goal: 1 })])).to.include('1×, missed');
  });

  it('marks a figure that some launches did not give', () => {
    const printed = table([rowOf({})], 3);
    expect(printed).to.match(/\| +20 \|/);
    expect(printed).to.include('40 (1 of 3 launches)');
  });

  it('draws well-formed SVG whatever a label holds', () => {
    const label = '<b> & "c"';
    const texts: string[] = [];
    const parser = new SaxesParser();
    parser.on('text', (text) => texts.push(text));
    parser.write(chart(sectionsOf({ label, goal: 2 }))).close();
    expect(texts).to.include(label);
  });
});

describe('the benchmark plan', () => {
  const systems = (only: RegExp, peers: boolean) => [
    ...new Set(plan(SUITES, { only, peers }).map(({ trial }) => trial.system)),
  ];

  it('runs only the trials that the chosen rows need, and peers only on request', () => {
    expect(systems(/^zab\.64$/, false)).to.deep.equal(['Quorate']);
    expect(systems(/^zab\.64$/, true)).to.deep.equal(['Quorate', 'jgroups-raft']);
  });

  it('has exactly one trial of ours for each row', () => {
    const suites = [...SUITES, ...GROWTH_SUITES];
    const keys = suites.flatMap(({ trials }) => trials).flatMap(({ peer, figures }) => (peer ? [] : figures));
    expect(keys).to.include.members(suites.flatMap(({ rows }) => rows).map(({ key }) => key));
    expect(new Set(keys).size).to.equal(keys.length);
  });
});
