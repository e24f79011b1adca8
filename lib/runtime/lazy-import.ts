import { descriptorsLacking } from './descriptors.js';

/** Node reads a module's imports in parallel. */
const DESCRIPTORS_TO_LOAD = 16;

/**
 * Wraps an `import()` so that it runs once. Node never retries a failed import, so this rejects without trying while
 * descriptors are short. An import waits for libuv's pool: never use it for what a running member needs.
 */
export function lazyImport<T>(load: () => Promise<T>): () => Promise<T> {
  let loading: Promise<T> | undefined;
  return () => {
    if (!loading && descriptorsLacking(DESCRIPTORS_TO_LOAD) > 0) {
      const message = 'The process has too few file descriptors left to load this. Try again later.';
      return Promise.reject(Object.assign(new Error(message), { code: 'EMFILE' }));
    }
    return (loading ??= load());
  };
}
