import { formGroup, withScript } from '../node-trials.js';

/** Each member is its own client. */
export const embeddedRaft = {
  system: 'Quorate',
  withMembers: (settings, use) =>
    withScript({ script: 'member.js' }, settings, async (members) => {
      const forming = formGroup(members, { stack: 'raft', directory: settings.directory });
      const calls = [];
      const recorded = ({ pid, call }) => ({
        pid,
        call(...args) {
          calls.push(call(...args));
          return calls.at(-1);
        },
      });
      const [result] = await Promise.all([use(members.map(recorded)), forming]);
      // Overtaken writes are still in flight, and a process that answers while it is being stopped crashes.
      await Promise.allSettled(calls);
      return result;
    }),
};
