import { EventEmitter } from 'node:events';

/** Holds a subscription only while it has listeners, so that a handle made per request can be collected. */
export abstract class SubscribingEmitter<
  Events extends Record<keyof Events, unknown[]>,
> extends EventEmitter<Events> {
  #unsubscribe: (() => void) | undefined;
  readonly #watchListeners: () => void;

  protected constructor(...events: (keyof Events & string)[]) {
    super();
    const emitter = this as unknown as EventEmitter;
    const onAdded = (name: string): void => {
      if (events.some((event) => event === name)) this.#unsubscribe ??= this.subscribe();
    };
    const onRemoved = (): void => {
      if (events.some((event) => emitter.listenerCount(event) > 0)) return;
      this.#unsubscribe?.();
      this.#unsubscribe = undefined;
    };
    this.#watchListeners = () =>
      emitter
        .off('removeListener', onRemoved)
        .off('newListener', onAdded)
        .on('removeListener', onRemoved)
        .on('newListener', onAdded);
    this.#watchListeners();
  }

  /** With no name, this would also remove the two listeners that keep the subscription. */
  override removeAllListeners(...name: [unknown?]): this {
    super.removeAllListeners(...(name as []));
    this.#watchListeners();
    return this;
  }

  /** Returns a function that unsubscribes. */
  protected abstract subscribe(): () => void;
}
