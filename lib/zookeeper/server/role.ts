/** The part that a server plays, as `srvr` prints it after `Mode:`. A `read-only` server has no quorum. */
export type Role = 'standalone' | 'leader' | 'follower' | 'observer' | 'read-only';

export const takesWrites = (role: Role | undefined): boolean => role !== undefined && role !== 'read-only';
