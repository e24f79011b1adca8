import { createRequire } from 'node:module';

export const { version, description } = createRequire(import.meta.url)('quorate/package.json') as Record<
  'version' | 'description',
  string
>;
