import { majorityOf } from '../../../lib/consensus/voters/configuration.js';
import type { Machine } from '../../../lib/core/machine.js';
import type { Refusal } from '../../../lib/core/services/replication.js';
import type { ValueOf } from '../../../lib/core/schema.js';
import { supportedVersion } from './machines.js';
import { isRefusal, type Outcome } from './outcome.js';

export const format1DeclaredSchema = [{ name: 'string', version: 'int' }] as const;
/**
 * The fingerprint is 0 for a built-in machine, and where it is not known. A machine whose version is held back is
 * listed twice: first with that version, and then with the highest that its code supports.
 */
export const declaredSchema = [{ name: 'string', version: 'int', fingerprint: 'int' }] as const;
export type Declared = ValueOf<typeof declaredSchema>;

export const declaredOf = (machines: Declared | ValueOf<typeof format1DeclaredSchema>): Declared =>
  machines.map((machine) => ({ fingerprint: 0, ...machine }));

/** The highest version to which this code lets the cluster move. */
export const allowedVersion = (machine: Machine): number => machine.holdVersion ?? supportedVersion(machine);

export const declarationOf = (machines: ReadonlyMap<string, Machine>): Declared =>
  [...machines].flatMap(([name, machine]) =>
    Array.from(new Set([allowedVersion(machine), supportedVersion(machine)]), (version) => ({
      name,
      version,
      fingerprint: machine.fingerprint ?? 0,
    })),
  );

const notEverywhere = (machine: string): Refusal => ({
  code: 'UNKNOWN_MACHINE',
  message: `Machine "${machine}" has had no command yet, and some members lack it. Deploy it to all of them.`,
});

/** Whether a command came too early, and did not reach its machine. */
export const isNotEverywhere = (outcome: Outcome, machine: string): boolean =>
  isRefusal(outcome) &&
  outcome.code === 'UNKNOWN_MACHINE' &&
  outcome.message === notEverywhere(machine).message;

/**
 * Which machines each member's code has, as the member last declared in the log. A voter's declaration holds while the
 * voter is down, because it will be back. Any other member's declaration ends with its session.
 */
export class Declarations {
  readonly byMember = new Map<string, Declared>();

  keepOnly(members: ReadonlySet<string>): void {
    for (const member of this.byMember.keys()) if (!members.has(member)) this.byMember.delete(member);
  }

  coversMajorityOf(voters: readonly string[]): boolean {
    return voters.filter((voter) => this.byMember.has(voter)).length >= majorityOf(voters.length);
  }

  /** The highest version that every member with this machine allows. */
  commonVersion(machine: string): number | undefined {
    const versions = [...this.byMember.keys()].flatMap((member) => this.#versionAt(member, machine) ?? []);
    return versions.length > 0 ? Math.min(...versions) : undefined;
  }

  /**
   * Whether every member declared this version of the machine with another fingerprint. The code has then changed
   * without a new version.
   */
  isUnknownCode(machine: string, version: number, fingerprint: number): boolean {
    const known = [...this.byMember.values()].flatMap(
      (declared) => declared.findLast(({ name }) => name === machine) ?? [],
    );
    return known.every((code) => code.version === version && code.fingerprint !== fingerprint);
  }

  lacking(machine: string): string[] {
    return [...this.byMember.keys()]
      .filter((member) => this.#versionAt(member, machine) === undefined)
      .sort();
  }

  /** A member that lacks a machine would stop at its first command. */
  refusalOfFirstUse(machine: string): Refusal | undefined {
    return this.lacking(machine).length > 0 ? notEverywhere(machine) : undefined;
  }

  /** A client's command may name any machine, even while no member has declared its own. */
  clientRefusalOfFirstUse(machine: string): Refusal | undefined {
    return this.byMember.size === 0 ? notEverywhere(machine) : this.refusalOfFirstUse(machine);
  }

  /** The rule by which logs of format 1 were applied: only a majority of the voters had to have the machine. */
  format1RefusalOfFirstUse(machine: string, voters: readonly string[]): Refusal | undefined {
    const lacking = voters.filter(
      (voter) => this.byMember.has(voter) && this.#versionAt(voter, machine) === undefined,
    );
    const having = voters.filter((voter) => this.#versionAt(voter, machine) !== undefined);
    if (lacking.length === 0 || having.length >= majorityOf(voters.length)) return undefined;
    const cure = 'Deploy it to every member before any submits to it.';
    return {
      code: 'UNKNOWN_MACHINE',
      message: `Machine "${machine}" is missing at ${lacking.join(', ')}. ${cure}`,
    };
  }

  #versionAt(member: string, machine: string): number | undefined {
    return this.byMember.get(member)?.find(({ name }) => name === machine)?.version;
  }
}
