/** Why BullMQ's rules forbid a command. The numbers are BullMQ's `ErrorCode`, which its errors carry. */
export const Reason = {
  noJob: -1,
  noLock: -2,
  wrongState: -3,
  pendingChildren: -4,
  noParent: -5,
  wrongToken: -6,
  hasOtherParent: -7,
  belongsToScheduler: -8,
  failedChildren: -9,
  iterationExists: -10,
  slotsBusy: -11,
} as const;
export type Reason = (typeof Reason)[keyof typeof Reason];

/** Thrown before anything has changed. The machine makes its reason the command's result. */
export class Refusal extends Error {
  constructor(readonly reason: Reason) {
    super();
  }
}

export function refuse(reason: Reason): never {
  throw new Refusal(reason);
}
