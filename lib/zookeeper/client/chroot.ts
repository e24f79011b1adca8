import { checkText, describeValue } from '../../core/names.js';
import { pathProblem } from '../protocol/paths.js';
import { badArgument } from './arguments.js';

/** Translates between the paths that a caller uses and those that the server has. */
export class Chroot {
  readonly #prefix: string;

  constructor(readonly root: string) {
    this.#prefix = root === '/' ? '' : root;
  }

  /** A sequential node's path is whole only with its number, so it may end with "/". */
  toServer(path: string, isSequential = false): string {
    checkText('A path', path);
    const problem = pathProblem(isSequential ? `${path}0` : path);
    if (problem) throw badArgument(`The path ${describeValue(path)} ${problem}.`);
    return path === '/' && !isSequential ? this.root : this.#prefix + path;
  }

  contains(serverPath: string): boolean {
    return serverPath === this.root || serverPath.startsWith(`${this.#prefix}/`);
  }

  /** A path outside, as that of the configuration is, stays as it is. */
  toClient(serverPath: string): string {
    return this.contains(serverPath) ? serverPath.slice(this.#prefix.length) || '/' : serverPath;
  }
}
