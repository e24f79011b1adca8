/** Counts one direction of a member's traffic. It is touched once per batch, never per message. */
export class Flow {
  /** The application's, at the top of the stack. */
  messages = 0;
  /** Those of all layers, and their payloads, at the transport. */
  batches = 0;
  bytes = 0;

  carry(payload: Buffer): void {
    this.batches++;
    this.bytes += payload.length;
  }
}
