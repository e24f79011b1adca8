import { Buffer } from 'node:buffer';
import { refuseArgument } from '../core/arguments.js';
import { inspect } from 'node:util';
import { toJson } from '../machines/json.js';
import { didYouMean, quote } from '../config/model/wording.js';
import type { Clock, Timer } from '../util/clock.js';
import { messageOf, QuorateError } from '../core/errors.js';
import { checkName, describeValue } from '../core/names.js';
import { objectLimits, refusal, type Answer, type Problem } from './protocol.js';

type Method = (object: object, ...params: readonly unknown[]) => unknown;

/** The object of each update that is running, and whether the method has deleted it. */
const updating = new WeakMap<object, boolean>();

/** Call it in an update, with the method's first parameter. The object is deleted if the method returns. */
export function deleteObject(object: object): void {
  if (!updating.has(object))
    refuseArgument(
      'deleteObject takes the first parameter of an update that is running. It cannot delete a part or a copy of that, or be called in a read.',
    );
  updating.set(object, true);
}

/** `json` is the object after an update, or null if that has deleted it. */
export type Execution =
  { readonly json: string | null; readonly result: string | undefined } | { readonly problem: Problem };

/** Uses a Map, so that inherited names such as `constructor` are never found. */
function tableOf(kind: string, methods: unknown = {}): Map<string, Method> {
  const prototype: unknown =
    typeof methods === 'object' && methods ? Object.getPrototypeOf(methods) : Function.prototype;
  if (prototype && Object.getPrototypeOf(prototype) !== null)
    refuseArgument(`"${kind}" must be a plain object of functions, not ${describeValue(methods)}.`);
  return new Map(
    Object.entries(methods as object).map(([name, method]: [string, unknown]) => {
      checkName('The name of a method', name);
      if (name.startsWith('$') || name === 'then')
        refuseArgument(`Rename ${kind}.${name}: "then", and names that begin with $, are taken.`);
      if (typeof method !== 'function')
        refuseArgument(`${kind}.${name} must be a function, not ${describeValue(method)}.`);
      return [name, (method as Method).bind(methods)];
    }),
  );
}

const clipped = (text: string, length: number): string => text.slice(0, length).toWellFormed();

/** An error's own `code` reaches the client, so that it can tell cases apart. */
function problemOf(error: unknown): Problem {
  const { code, message = error } = Object(error) as { code?: unknown; message?: unknown };
  return {
    code: typeof code === 'string' ? clipped(code, 100) : 'REJECTED',
    message: clipped(typeof message === 'string' ? message : inspect(message), objectLimits.errorLength),
  };
}

function encoded(what: string, value: unknown, maxBytes: number): string {
  try {
    const json = toJson(what, value);
    if (Buffer.byteLength(json) <= maxBytes) return json;
  } catch (cause) {
    throw new QuorateError('BAD_RESULT', messageOf(cause), { cause });
  }
  throw new QuorateError('BAD_RESULT', `${what} is past the limit of ${maxBytes} bytes of JSON. Split it.`);
}

/** The user's code. Each run gets a copy of the object, so one that fails or is dropped leaves no trace. */
export class Methods {
  readonly #reads: Map<string, Method>;
  readonly #updates: Map<string, Method>;
  readonly #initial: (objId: string) => unknown;
  /** The timeouts of the running methods. Undefined after `close`. */
  #timers: Set<Timer> | undefined = new Set();

  constructor(
    { initial, reads, updates }: { initial?: unknown; reads?: unknown; updates?: unknown },
    private readonly clock: Clock,
    private readonly timeoutMs: number,
  ) {
    if (typeof initial !== 'function')
      refuseArgument(
        '"initial" must be a function that returns a new object, such as () => ({ balance: 0 }).',
      );
    this.#initial = initial as (objId: string) => unknown;
    this.#reads = tableOf('reads', reads);
    this.#updates = tableOf('updates', updates);
    const both = [...this.#reads.keys()].find((name) => this.#updates.has(name));
    if (both !== undefined) refuseArgument(`"${both}" is both a read and an update. Rename one.`);
  }

  kindOf(method: string): 'read' | 'update' | Answer {
    if (this.#reads.has(method)) return 'read';
    if (this.#updates.has(method)) return 'update';
    const hint = didYouMean(method, [...this.#reads.keys(), ...this.#updates.keys()]);
    return refusal('UNKNOWN_METHOD', `There is no method ${quote(method)}.${hint}`);
  }

  /** `stored` is undefined for an object that has never been updated, or has been deleted. */
  async run(
    method: string,
    objId: string,
    params: readonly unknown[],
    stored: string | undefined,
  ): Promise<Execution> {
    let object: object | undefined;
    try {
      object = JSON.parse(stored ?? this.#initialJson(objId)) as object;
      const update = this.#updates.get(method);
      if (update) updating.set(object, false);
      const returned = (update ?? this.#reads.get(method))?.(object, ...params);
      const value =
        typeof (returned as Partial<Promise<unknown>> | null | undefined)?.then === 'function'
          ? await this.#inTime(method, returned)
          : returned;
      return {
        json:
          update && !updating.get(object) ? encoded('The object', object, objectLimits.objectBytes) : null,
        result:
          value === undefined
            ? undefined
            : encoded(`The result of ${method}`, value, objectLimits.resultBytes),
      };
    } catch (error) {
      return { problem: problemOf(error) };
    } finally {
      if (object) updating.delete(object);
    }
  }

  /** Methods that are still running may finish, but their timeouts no longer keep the process alive. */
  close(): void {
    for (const timer of this.#timers ?? []) timer.cancel();
    this.#timers = undefined;
  }

  #initialJson(objId: string): string {
    const object = this.#initial(objId);
    if (typeof object === 'object' && object)
      return encoded('What "initial" returns', object, objectLimits.objectBytes);
    throw new QuorateError(
      'BAD_RESULT',
      `"initial" must return an object or an array, which updates change in place, not ${describeValue(object)}.`,
    );
  }

  /** Applies the timeout. A method that never ends would hold up its object for ever. */
  #inTime(method: string, running: unknown): Promise<unknown> {
    const timers = this.#timers;
    if (!timers) return Promise.resolve(running);
    const message = `${method} did not end within ${this.timeoutMs} ms, and its changes were dropped. Raise "timeout" if it needs longer.`;
    let timer: Timer;
    return new Promise((resolve, reject) => {
      timer = this.clock.after(this.timeoutMs, () => reject(new QuorateError('TIMEOUT', message)));
      timers.add(timer);
      Promise.resolve(running).then(resolve, reject);
    }).finally(() => {
      timer.cancel();
      timers.delete(timer);
    });
  }
}
