import { crc32 } from 'node:zlib';

/** CRC-32, continued from `seed`. zlib can answer 0 for an empty buffer, whatever the seed. */
export const checksum = (bytes: Buffer, seed = 0): number => (bytes.length === 0 ? seed : crc32(bytes, seed));
