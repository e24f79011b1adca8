import { descriptorsLacking } from './descriptors.js';

/** Node reads a module's imports in parallel. */
const DESCRIPTORS_TO_LOAD = 16;

/** Node remembers a failed `import()` for ever, so none is begun while descriptors are short. */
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
