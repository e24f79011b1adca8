/** Each gives pairs of those who stop hearing and those whom they do not hear. The first member is the victim. */
const PARTITIONS = {
  isolation: (members) => apart(members.slice(0, 1), members.slice(1)),
  split: (members) => apart(members.slice(0, members.length >> 1), members.slice(members.length >> 1)),
  'one-way in': ([victim, ...others]) => [[[victim], others]],
  'one-way out': ([victim, ...others]) => [[others, [victim]]],
  // One member still reaches everybody.
  partial: (members) =>
    apart(members.slice(0, members.length >> 1), members.slice((members.length >> 1) + 1)),
};

const apart = (left, right) => [
  [left, right],
  [right, left],
];

const healing = (members) => () => members.forEach(({ host }) => host.heal());

/** A fault takes the members, victim first, and a generator. It returns what undoes it. */
const NETWORK_FAULTS = {
  ...Object.fromEntries(
    Object.entries(PARTITIONS).map(([kind, cuts]) => [
      kind,
      (members) => {
        for (const [deaf, unheard] of cuts(members))
          for (const { host } of deaf) host.ignore(unheard.map((member) => member.host));
        return healing(members);
      },
    ]),
  ),
  loss(members, random) {
    for (const { host } of members) host.lose(random.integer(5, 30));
    return healing(members);
  },
};

const minority = (members, random) => members.slice(0, random.integer(1, members.length >> 1));

async function kill(victims) {
  await Promise.all(victims.map((victim) => victim.kill()));
  return () => victims.forEach((victim) => victim.start());
}

function pause(members, random) {
  const victims = minority(members, random);
  for (const victim of victims) victim.setPaused(true);
  return () => victims.forEach((victim) => victim.setPaused(false));
}

const FAULTS = {
  ...NETWORK_FAULTS,
  pause,
  kill: (members, random) => kill(minority(members, random)),
  'kill of all': kill,
};

/** A kill of all is rare, since it also wipes out whatever the other faults have left in memory. */
const DECK_WITH_KILLS = ['pause', 'pause', 'pause', 'kill', 'kill', 'kill', 'kill of all'];

function shuffled(items, random) {
  const left = [...items];
  return items.map(() => left.splice(random.integer(0, left.length - 1), 1)[0]);
}

/** The seed fixes the kinds, order and lengths of the faults. Who leads at the time is up to the members. */
export class Nemesis {
  counts = {};
  journal = [];

  constructor(scope, cluster, random, { kills }) {
    Object.assign(this, { scope, cluster, random, kills });
  }

  /** Faults of the network and of processes overlap. All are undone when this resolves. */
  runUntil(end) {
    return Promise.all([
      this.#series(Object.keys(NETWORK_FAULTS), this.random.fork(), end),
      this.#series(this.kills ? DECK_WITH_KILLS : ['pause'], this.random.fork(), end),
    ]);
  }

  async #series(kinds, random, end) {
    // Dealt from a deck, so that a short run meets every kind that it has time for.
    for (let deck = []; ;) {
      await this.scope.sleep(random.integer(1000, 7000), end);
      if (performance.now() > end - 100) return;
      if (deck.length === 0) deck = shuffled(kinds, random);
      const kind = deck.pop();
      const members = this.#victimFirst(random);
      const undo = await FAULTS[kind](members, random);
      const entry = { kind, members: members.map(({ name }) => name), start: performance.now() };
      this.journal.push(entry);
      this.counts[kind] = (this.counts[kind] ?? 0) + 1;
      // Some outlast a session. While all are down, waiting shows nothing.
      const ms = random.chance(0.15) ? random.integer(11_000, 15_000) : random.integer(300, 6000);
      await this.scope.sleep(kind === 'kill of all' ? 0 : ms, end);
      undo();
      entry.end = performance.now();
    }
  }

  #victimFirst(random) {
    const members = shuffled(this.cluster.members, random);
    const leader = random.chance(0.5) && this.cluster.leader;
    return leader ? [leader, ...members.filter((member) => member !== leader)] : members;
  }
}
