import type { ConnectionEvents, Env } from './env.js';
import type { Timer } from '../util/clock.js';

/**
 * Wraps a stack's `Env` so that every callback goes through `run`. A throw then stops the member and not the process,
 * and a stopped member gets no more callbacks.
 */
export class Supervisor {
  readonly env: Env;
  stopped = false;
  readonly #timers = new Set<Timer>();
  readonly #lookups = new AbortController();

  constructor(
    private readonly outer: Env,
    private readonly failed: (error: unknown) => void,
  ) {
    const { clock, network } = outer;
    const untilStopped = (signal?: AbortSignal): AbortSignal =>
      signal ? AbortSignal.any([signal, this.#lookups.signal]) : this.#lookups.signal;
    this.env = {
      ...outer,
      clock: {
        now: () => clock.now(),
        wallTime: () => clock.wallTime(),
        uptime: () => clock.uptime(),
        after: (delayMs, action) => this.#after(delayMs, action),
        atTurnEnd: (action) => clock.atTurnEnd(() => this.run(action)),
      },
      network: {
        listen: (address, accept, tls) =>
          network.listen(address, (connection) => this.#supervised(accept(connection)), tls),
        connect: (address, events, tls) => network.connect(address, this.#supervised(events), tls),
        serve: (address, accept, tls, untrusted) =>
          network.serve(
            address,
            (connection) => this.#supervised(accept(connection)),
            tls,
            (error) => this.run(() => untrusted?.(error)),
          ),
        resolve: (host, done, signal) =>
          network.resolve(host, (...answer) => this.run(() => done(...answer)), untilStopped(signal)),
        lookUp: (host, signal, failed) => network.lookUp(host, untilStopped(signal), failed),
        queryDns: (query, done, signal) =>
          network.queryDns(query, (...answer) => this.run(() => done(...answer)), untilStopped(signal)),
        bind: (options, events) =>
          network.bind(options, {
            datagram: (bytes, fromIp) => this.run(() => events.datagram(bytes, fromIp)),
            error: (error) => this.run(() => events.error(error)),
          }),
        checkTls: (credential, end) => network.checkTls?.(credential, end),
        holdLabel: (label) => network.holdLabel(label),
        findLabel: (label, done) => network.findLabel(label, (mayBeHeld) => this.run(() => done(mayBeHeld))),
        interfaces: () => network.interfaces(),
        sourceFor: network.sourceFor,
        hostName: () => network.hostName(),
        namespaceId: () => network.namespaceId(),
      },
    };
  }

  run(input: () => void): void {
    if (this.stopped) return;
    try {
      input();
    } catch (error) {
      this.fail(error);
    }
  }

  fail(error: unknown): void {
    if (this.stopped) return;
    this.stop();
    this.failed(error);
  }

  stop(): void {
    this.stopped = true;
    for (const timer of this.#timers) timer.cancel();
    this.#timers.clear();
    this.#lookups.abort();
  }

  #after(delayMs: number, action: () => void): Timer {
    if (this.stopped) return { cancel: () => undefined };
    const timer = this.outer.clock.after(delayMs, () => {
      this.#timers.delete(timer);
      this.run(action);
    });
    this.#timers.add(timer);
    return {
      cancel: () => {
        this.#timers.delete(timer);
        timer.cancel();
      },
    };
  }

  #supervised(events: ConnectionEvents): ConnectionEvents {
    return {
      resolved: () => this.run(() => events.resolved?.()),
      connected: () => this.run(() => events.connected?.()),
      data: (chunk) => this.run(() => events.data(chunk)),
      drain: () => this.run(() => events.drain()),
      closed: (cause, error) => this.run(() => events.closed(cause, error)),
    };
  }
}
