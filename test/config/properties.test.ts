import { expect } from 'chai';
import { builtIns } from '../../lib/built-in.js';
import { stackToJson } from '../../lib/config/index.js';
import { expectRefusal, load, scratchFiles, stackWith } from './fixtures.js';

const SECRET = 'a secret of some length';
const open = (stack, properties) => load(stack, { definitions: builtIns.layers, properties });
const optionsOf = ({ layers }, name) => layers.find(({ definition }) => definition.name === name).options;

describe('a property with no placeholder', () => {
  const save = scratchFiles();

  it('sets the option of its name, if one layer has it', () => {
    const stack = open('elastic', { session_timeout: '3s', max_log_size: '1M' });
    expect(optionsOf(stack, 'REPLICA').session_timeout).to.equal(3000);
    expect(optionsOf(stack, 'RAFT').max_log_size).to.equal(1e6);
    expect(stack.propertyWarnings).to.eql([]);
  });

  it('may name the layer, and then wins over the bare name and over a placeholder', () => {
    const stack = open('elastic', {
      'REPLICA.session_timeout': '4s',
      session_timeout: '3s',
      'TCP.bind_port': 7900,
      bind_port: 7801,
    });
    expect(optionsOf(stack, 'REPLICA').session_timeout).to.equal(4000);
    expect(optionsOf(stack, 'TCP').bind_port).to.equal(7900);
  });

  it('sets no option if a placeholder has its name', () => {
    const stack = load(stackWith({ label: '${timeout}' }), { properties: { timeout: '9s' } });
    expect(optionsOf(stack, 'WIRE').label).to.equal('9s');
    expect(optionsOf(stack, 'GROUP').timeout).to.equal(6000);
  });

  it('changes nothing if it is empty, and is never read from the environment', () => {
    const stack = load('elastic', {
      definitions: builtIns.layers,
      properties: { max_log_size: '' },
      environment: { session_timeout: '3s' },
    });
    expect(stackToJson(stack.layers)).to.eql(stackToJson(open('elastic', {}).layers));
  });

  it('works on a JGroups file', () => {
    const file = save('jgroups.xml', '<config><TCP/><TCPPING/><pbcast.GMS join_timeout="1000"/></config>');
    const stack = open(file, { join_timeout: '2s', 'FRAG.frag_size': 5000 });
    expect(optionsOf(stack, 'GMS').join_timeout).to.equal(2000);
    expect(optionsOf(stack, 'FRAG').frag_size).to.equal(5000);
  });

  it('is refused if several layers have the option, or the value is bad', () => {
    const choices = '"NAKACK.xmit_interval" or "UNICAST.xmit_interval"';
    expectRefusal(() => open('elastic', { xmit_interval: 10 }), 'BAD_OPTION', 'ambiguous', choices);
    expectRefusal(
      () => open('elastic', { session_timeout: 'soon' }),
      'BAD_OPTION',
      'ready stack "elastic": REPLICA session_timeout="soon" (from property session_timeout) is not a duration',
    );
  });

  it('gets a hint if it is misspelt', () => {
    const warningFor = (name) => open('elastic', { [name]: '3s' }).propertyWarnings.join();
    expect(warningFor('sessionTimeout')).to.include('Did you mean "session_timeout"?');
    expect(warningFor('REPLCA.session_timeout')).to.include('Did you mean "REPLICA.session_timeout"?');
    expectRefusal(
      () => warningFor('REPLICA.sesion_timeout'),
      'UNKNOWN_OPTION',
      'Did you mean session_timeout?',
    );
  });

  it('has no effect if it is a placeholder of another ready stack', () => {
    const stack = open('local', { members: 'A,B,C', learner: true, data_dir: 'data' });
    expect(stackToJson(stack.layers)).to.eql(stackToJson(open('local', {}).layers));
    expect(stack.unusedProperties).to.eql(['members', 'learner', 'data_dir']);
    expect(stack.propertyWarnings[0]).to.include('write "RAFT.members"');
  });

  it('never shows a secret', () => {
    expect(optionsOf(open('tcp', { 'TCP.secret': SECRET }), 'TCP').secret[0].reveal()).to.equal(SECRET);
    expectRefusal(() => open('tcp', { 'TCP.secret': 'short' }), 'BAD_OPTION', 'TCP secret=(hidden)');
    expectRefusal(
      () => open('tcp', { [`TCP.secret:${SECRET}`]: '' }),
      'UNKNOWN_OPTION',
      '"TCP.secret:(hidden)"',
    );
    const { propertyWarnings } = open('local', { 'TCP.secret': SECRET, [`TCP.secret:${SECRET}`]: '' });
    expect(propertyWarnings).to.have.length(2);
    expect(propertyWarnings.join()).not.to.include(SECRET);
  });
});
