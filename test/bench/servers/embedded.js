import { formGroup, withScript } from '../node-trials.js';

/** Each member is its own client. */
export const embeddedRaft = {
  system: 'Quorate',
  withMembers: (settings, use) =>
    withScript({ script: 'member.js' }, settings, async (members) => {
      const forming = formGroup(members, { stack: 'raft', directory: settings.directory });
      const [result] = await Promise.all([use(members), forming]);
      return result;
    }),
};
