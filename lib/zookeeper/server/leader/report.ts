import { JuteReader, JuteWriter } from '../../protocol/jute.js';

/** What each server tells the leader at every heartbeat. It is never logged. */
export interface ServerReport {
  readonly server: string;
  readonly isCaughtUp: boolean;
  /** The server lines of its zoo.cfg. */
  readonly lines: readonly string[];
  /** The sessions that have been in use since a leader last heard of them. */
  readonly sessions: readonly bigint[];
}

export const writeReport = ({ server, isCaughtUp, lines, sessions }: ServerReport): Buffer =>
  new JuteWriter(256)
    .string(server)
    .boolean(isCaughtUp)
    .strings(lines)
    .vector(sessions, (writer, id) => writer.long(id))
    .take();

export function readReport(note: Buffer): ServerReport {
  const reader = new JuteReader(note);
  return {
    server: reader.string(),
    isCaughtUp: reader.boolean(),
    lines: reader.strings(),
    sessions: reader.vector(() => reader.long()),
  };
}
