import { createHash } from 'node:crypto';
import { isLoopback, isWildcard, sameAddress, type Address } from '../../lib/core/address.js';
import type { Connection } from '../../lib/core/env.js';
import type { Incarnation } from '../../lib/core/incarnation.js';
import type { StackBase } from '../../lib/core/layer.js';
import type { DeathProbe } from '../../lib/core/services/transport.js';
import type { Hello } from '../../lib/wire/handshake.js';
import { connectAsOperator } from '../../lib/wire/operator-connection.js';
import { labels } from '../../lib/wire/scope.js';
import type { Binding } from './endpoint/binding.js';
import type { ClusterFilter } from './endpoint/cluster-filter.js';
import type { TransportSecurity } from './endpoint/security.js';
import { MAX_HANDSHAKE_BYTES } from './tcp-connection.js';

/** Enough for TCP, TLS and a greeting on the slowest link. */
const PROBE_TIMEOUT_MS = 10_000;
/** Those who ask do so again and again while a call is unanswered. */
const MAX_WAITING = 16;

/**
 * Proves a death by the dead member's port. A refusal alone proves nothing: firewalls reject, and some systems refuse
 * for a paused process whose backlog is full. So on this host the port is bound for a moment, and on any host another
 * member must answer there.
 */
export class PortProbe implements DeathProbe {
  site = '';
  #releaseLabel: (() => void) | undefined;
  #binding: Binding<unknown> | undefined;
  /** By the id of the member in question, those who wait for a verdict. */
  readonly #waiting = new Map<string, (() => void)[]>();
  readonly #connections = new Set<Connection>();

  constructor(
    private readonly stack: StackBase,
    private readonly security: Pick<TransportSecurity, 'tls'>,
    private readonly clusterFilter: Pick<ClusterFilter, 'isOurs'>,
  ) {}

  open(binding: Binding<unknown>): void {
    const { bound, advertised } = (this.#binding = binding);
    const namespace = this.stack.env.network.namespaceId();
    // An address of the network names its host, even across a reboot. Loopback does not, and nor does a mapped port.
    const facts = sameAddress(bound, advertised)
      ? [isLoopback(bound.host) ? namespace : bound.host]
      : [namespace, bound.host, advertised.host, bound.port === advertised.port || advertised.port];
    this.site = createHash('sha256').update(facts.join(' ')).digest('base64url').slice(0, 11);
  }

  start(): void {
    this.#releaseLabel = this.stack.env.network.holdLabel(labels.incarnation(this.stack.self.id));
  }

  close(): void {
    this.#releaseLabel?.();
    for (const connection of this.#connections) connection.close();
  }

  confirmDeath({ id, site, address }: Incarnation, dead: () => void): void {
    if (id === this.stack.self.id || site === '') return;
    const waiting = this.#waiting.get(id);
    this.#waiting.set(id, [...(waiting ?? []), dead].slice(-MAX_WAITING));
    const end = (isDead: boolean): void => {
      const all = this.#waiting.get(id) ?? [];
      this.#waiting.delete(id);
      if (isDead) for (const callback of all) callback();
    };
    const isLocal = site === this.site;
    // A call to a frozen member's full backlog may hang on for seconds after its death.
    if (waiting && isLocal && waiting.length > 2) this.#tryPort(address, (isFree) => isFree && end(true));
    if (waiting) return;
    // The call begins after that member had the address, so whoever else answers there came later.
    this.#askWhoListens(address, (answer) => {
      if (answer === 'refused' && isLocal) return this.#tryPort(address, end);
      if (!answer && isLocal) return this.#findOtherMember(id, address, end);
      if (typeof answer !== 'object' || answer.member.id === id) return end(false);
      end(isLocal || (this.clusterFilter.isOurs(answer) && sameAddress(answer.member.address, address)));
    });
  }

  checkRefusal(address: Address, done: (isFree: boolean | undefined) => void): void {
    const { advertised } = this.#binding as Binding<unknown>;
    const isLocal =
      address.host === advertised.host || (isLoopback(address.host) && isLoopback(advertised.host));
    if (isLocal) this.#tryPort(address, done);
    else this.stack.env.clock.atTurnEnd(() => done(undefined));
  }

  /** A member with another secret does not greet us, but its labels show that it has the port. */
  #findOtherMember(id: string, address: Address, done: (isFound: boolean) => void): void {
    const { network } = this.stack.env;
    network.findLabel(labels.member(address), (isMember) =>
      isMember ? network.findLabel(labels.incarnation(id), (isSame) => done(!isSame)) : done(false),
    );
  }

  #tryPort(address: Address, done: (isFree: boolean) => void): void {
    const { bound, advertised } = this.#binding as Binding<unknown>;
    const host = isWildcard(bound.host) || bound.host !== advertised.host ? bound.host : address.host;
    const ignore = (): void => undefined;
    const listening = this.stack.env.network.listen({ host, port: address.port }, (incoming) => {
      incoming.close();
      return { data: ignore, drain: ignore, closed: ignore };
    });
    this.stack.whenDone(
      listening.then((listener) => listener.close()),
      () => done(true),
      () => done(false),
    );
  }

  /** It greets as a tool does, so that the connection between the two members is left alone. */
  #askWhoListens(address: Address, answered: (answer?: Hello | 'refused') => void): void {
    const { clock, network } = this.stack.env;
    const end = (answer?: Hello | 'refused'): void => {
      if (!this.#connections.delete(connection)) return;
      timer.cancel();
      connection.close();
      answered(answer);
    };
    const timer = clock.after(PROBE_TIMEOUT_MS, end);
    const connection = connectAsOperator(
      network,
      address,
      { tls: this.security.tls, maxFrameBytes: MAX_HANDSHAKE_BYTES },
      { hello: end, garbled: () => end(), closed: (cause) => end(cause === 'refused' ? cause : undefined) },
    );
    this.#connections.add(connection);
  }
}
