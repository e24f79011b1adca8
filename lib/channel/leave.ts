import type { QuorateError } from '../core/errors.js';
import { RESOURCES_SHARE } from '../machines/closing.js';
import type { MachineClient } from '../machines/machine-client.js';
import type { LayerStack } from '../stack/layer-stack.js';
import type { Outbox } from './outbox.js';

/**
 * The steps of an orderly close: release the session's resources, send what the outbox has accepted, let the layers
 * drain, and let them leave the group.
 */
export class GracefulLeave {
  #stop: (() => void) | undefined;

  constructor(
    private readonly stack: Pick<LayerStack, 'supervisor' | 'announceClosing' | 'windDown'>,
    private readonly outbox: Pick<Outbox, 'close'>,
    private readonly client: Pick<MachineClient, 'session' | 'releaseResources'> | undefined,
  ) {}

  /** Resolves when the member has left, the time is up, or `cutShort` is called. Sends that wait get `closed`. */
  run(closed: QuorateError, timeoutMs: number): Promise<void> {
    const { stack, outbox, client } = this;
    return new Promise((resolve) => {
      this.#stop = () => {
        stack.supervisor.stop();
        resolve();
      };
      const { clock } = stack.supervisor.env;
      const withinMs = timeoutMs < 2 ** 31 ? timeoutMs : Infinity;
      if (withinMs < Infinity) clock.after(withinMs, this.#stop);
      stack.announceClosing(withinMs);
      const windDown = (): void =>
        outbox.close(closed, () => stack.windDown('drain', () => stack.windDown('leave', resolve)));
      // The end of the session gives our locks to others, so their holders must have finished by then.
      if (client?.session.resources.size)
        void client.releaseResources(closed, clock, timeoutMs * RESOURCES_SHARE).then(windDown);
      else windDown();
    });
  }

  /** Stops the member at once. It does nothing before `run`. */
  cutShort(): void {
    this.#stop?.();
  }
}
