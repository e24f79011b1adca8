import { createHash } from 'node:crypto';
import { isLoopback, isWildcard, sameAddress, type Address } from '../../../lib/core/address.js';
import type { Connection } from '../../../lib/core/env.js';
import type { Incarnation } from '../../../lib/core/incarnation.js';
import type { StackBase } from '../../../lib/core/layer.js';
import type { DeathProbe } from '../../../lib/core/services/transport.js';
import type { Hello } from '../../../lib/wire/handshake.js';
import { connectAsOperator } from '../../../lib/wire/operator-connection.js';
import { labels } from '../../../lib/wire/scope.js';
import type { Binding } from '../endpoint/binding.js';
import type { ClusterFilter } from '../endpoint/cluster-filter.js';
import type { TransportSecurity } from '../endpoint/security.js';
import { MAX_HANDSHAKE_BYTES } from './tcp-connection.js';

/** Enough for TCP, TLS and a hello on the slowest link. */
const PROBE_TIMEOUT_MS = 10_000;
/** Callers keep asking while a probe is unanswered, so only the latest callbacks are kept. */
const MAX_WAITING = 16;

/**
 * Proves that a member has died by examining its port. A refused connection alone proves nothing: firewalls reject
 * connections, and some systems refuse them for a paused process whose backlog is full. The proof is that we can bind
 * the port, if it is on this host, or that another member now answers there.
 */
export class PortProbe implements DeathProbe {
  site = '';
  #releaseLabel: (() => void) | undefined;
  #binding: Binding<unknown> | undefined;
  /** The callbacks that wait for a probe, by the id of the member that is probed. */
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
    // A network address identifies its host, even across a reboot. A loopback address or a mapped port does not.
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
    // A dial to a frozen member's full backlog may hang for seconds after its death, so try to bind the port as well.
    if (waiting && isLocal && waiting.length > 2) this.#tryPort(address, (isFree) => isFree && end(true));
    if (waiting) return;
    // The probe begins after that member had the address, so any other member that answers there has replaced it.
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

  /** A member with another secret sends us no hello, but its labels show that it has the port. */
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

  /** Dials as an operator's tool does, so that the connection between the two members is not disturbed. */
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
