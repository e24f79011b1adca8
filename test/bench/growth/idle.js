import { Channel } from 'quorate';
import { simulate } from 'quorate/testing';
import { keysOf, rowsAtSizes } from './rows.js';

const SIZES = [10, 50, 200];
const STACKS = ['tcp', 'udp', 'elastic', 'raft'];
const SETTLE_MS = 4000;
/** Long enough to include the rarest periodic message. */
const COUNTED_MS = 60_000;
/** The top layer first, since a message has the headers of those below it too. */
const LAYERS = 'REPLICA PRIMARY RAFT GMS UNICAST NAKACK VERIFY_SUSPECT FD_ALL TCPPING PING TCP UDP'.split(
  ' ',
);

/** Calls `sent` for every frame and datagram. The simulator's interceptors do not see a connection's keepalives. */
function counting(network, sent) {
  const tap = (socket, method) => {
    const send = socket[method].bind(socket);
    socket[method] = (...parts) => (sent(), send(...parts));
    return socket;
  };
  return {
    ...network,
    connect: (...given) => tap(network.connect(...given), 'write'),
    listen: (address, accept, tls) => network.listen(address, (socket) => accept(tap(socket, 'write')), tls),
    bind: async (...given) => tap(await network.bind(...given), 'send'),
  };
}

/** Every member lists all hosts. On `raft`, three vote and the rest are learners. */
function propertiesOf(stack, names, place) {
  const hosts = names.map((_, other) => `127.0.0.1:${7800 + other}`);
  const roles = {
    elastic: { min_members: names.length },
    raft: { members: names.slice(0, 3), learner: place >= 3 },
  };
  return { hosts, bind_port: 7800 + place, ...roles[stack] };
}

function kindOf(packet) {
  const layer = LAYERS.find((name) => packet.header(name));
  return layer ? `${layer} ${packet.header(layer).type}` : 'other';
}

/** What the median and the busiest member of an idle group send in a second: in all, and by kind of message. */
export const idleTraffic = (stack, size) =>
  simulate({ seed: 1 }, async (sim) => {
    const names = Array.from({ length: size }, (_, place) => `m${place}`);
    const members = new Map(names.map((name) => [name, { total: 0, kinds: {} }]));
    const channels = [];
    for (const [place, name] of names.entries()) {
      const open = (env) => {
        const network = counting(env.network, () => members.get(name).total++);
        const properties = propertiesOf(stack, names, place);
        return Channel.open(stack, { name, properties, env: { ...env, network } });
      };
      channels.push(await sim.start(name, open));
    }
    await Promise.all(channels.map((channel) => channel.connect()));
    await sim.until(() => channels.every((one) => one.view?.members.length === size && one.status().ready));
    await sim.sleep(SETTLE_MS);

    for (const member of members.values()) member.total = 0;
    sim.intercept((packet) => {
      const [{ kinds }, kind] = [members.get(packet.from), kindOf(packet)];
      kinds[kind] = (kinds[kind] ?? 0) + 1;
    });
    await sim.sleep(COUNTED_MS);

    const perSecond = (count) => (1000 * count) / COUNTED_MS;
    const rates = [...members.values()].map(({ total, kinds }) => {
      const keepalives = Object.values(kinds).reduce((left, count) => left - count, total);
      const counts = Object.entries({ ...kinds, 'connection keepalive': keepalives });
      return {
        total: perSecond(total),
        kinds: Object.fromEntries(counts.map(([kind, count]) => [kind, perSecond(count)])),
      };
    });
    rates.sort((a, b) => a.total - b.total);
    return { median: rates[size >> 1], busiest: rates.at(-1) };
  });

export const rows = STACKS.flatMap((stack) =>
  ['median', 'busiest'].flatMap((who) =>
    rowsAtSizes(SIZES, 'members', {
      label: `Simulated idle group on ${stack}, the ${who} member`,
      prefix: `growth.idle.${stack}.${who}`,
      unit: 'messages/s',
    }),
  ),
);

async function figuresOn(stack) {
  const figures = {};
  for (const size of SIZES) {
    for (const [who, { total }] of Object.entries(await idleTraffic(stack, size)))
      figures[`growth.idle.${stack}.${who}.${size}`] = total;
  }
  return figures;
}

export const trials = STACKS.map((stack) => {
  let figures;
  return {
    system: 'Quorate',
    group: `simulated idle groups on ${stack}`,
    figures: keysOf(rows).filter((key) => key.startsWith(`growth.idle.${stack}.`)),
    // The simulation is slow, and gives the same figures every time.
    launch: () => (figures ??= figuresOn(stack)),
  };
});
