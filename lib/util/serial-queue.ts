/** Runs tasks one after another, whether or not the earlier ones fail. */
export class SerialQueue {
  #settled: Promise<unknown> = Promise.resolve();

  run<T>(task: () => Promise<T>): Promise<T> {
    const result = this.#settled.then(task);
    // The failure is the caller's to handle, through `result`.
    this.#settled = result.catch(() => {});
    return result;
  }
}
