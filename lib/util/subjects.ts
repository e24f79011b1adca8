/** Who listens to each subject of each machine. */
export class Subjects<Listener> {
  readonly #byMachine = new Map<string, Map<string, Set<Listener>>>();

  of(machine: string, subject: string): ReadonlySet<Listener> | undefined {
    return this.#byMachine.get(machine)?.get(subject);
  }

  /** True if it is the subject's first listener. */
  add(machine: string, subject: string, listener: Listener): boolean {
    const subjects = this.#byMachine.get(machine) ?? new Map<string, Set<Listener>>();
    const listeners = subjects.get(subject);
    this.#byMachine.set(machine, subjects.set(subject, (listeners ?? new Set()).add(listener)));
    return listeners === undefined;
  }

  /** True if it was the subject's last listener. */
  delete(machine: string, subject: string, listener: Listener): boolean {
    const subjects = this.#byMachine.get(machine);
    const listeners = subjects?.get(subject);
    if (!subjects || !listeners?.delete(listener) || listeners.size > 0) return false;
    subjects.delete(subject);
    if (subjects.size === 0) this.#byMachine.delete(machine);
    return true;
  }

  *[Symbol.iterator](): Iterator<{ machine: string; subject: string; listeners: ReadonlySet<Listener> }> {
    for (const [machine, subjects] of this.#byMachine)
      for (const [subject, listeners] of subjects) yield { machine, subject, listeners };
  }
}
