// Only compiled, by types.test.ts.
import {
  Channel,
  defineBlock,
  type ApplyContext,
  type BlockContext,
  type MachineHandle,
  type StateMachines,
} from 'quorate';

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function resolvesTo<Expected>(): <Actual>(
  promise: Promise<Actual>,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [never]
) => void;

type Open = { type: 'open'; account: string; memo?: string };
type Deposit = { type: 'deposit'; account: string; amounts: number[] };
type Close = { type: 'close'; account: string };

declare class Stored {
  snapshot(): null;
  restore(): void;
}
declare class Bank extends Stored {
  apply(command: Open): boolean;
  apply(command: Deposit, context: ApplyContext): number;
  apply(command: Close): { refund: number };
  query(query: { type: 'accounts' }): string[];
  query(query: string): number;
}
declare class Single extends Stored {
  apply(command: Open | Close): string;
  query(): number;
}
declare class Generic extends Stored {
  apply<C extends Open | Close>(command: C): C['type'];
}
declare class Timed extends Stored {
  apply(command: 'start', context: BlockContext): number;
  apply(command: 'stop'): void;
  apply(command: 'start' | 'stop', context: BlockContext): number | void;
}

const timed = defineBlock({ name: 'timed', machine: () => new Timed() });
const channel = await Channel.open('local', {
  machines: { bank: () => new Bank(), single: () => new Single(), generic: () => new Generic() },
  blocks: [timed],
});
const bank = channel.machine('bank');
declare const either: Open | Deposit;

resolvesTo<boolean>()(bank.submit({ type: 'open', account: 'ada' }));
resolvesTo<number>()(bank.submit({ type: 'deposit', account: 'ada', amounts: [1] }, { timeout: 1 }));
resolvesTo<{ refund: number }>()(bank.submit({ type: 'close', account: 'ada' }));
resolvesTo<boolean | number | { refund: number }>()(bank.submit(either));
resolvesTo<string[]>()(bank.query({ type: 'accounts' }));
resolvesTo<number>()(bank.query('ada'));
// @ts-expect-error No such command.
void bank.submit({ type: 'rob', account: 'ada' });
// @ts-expect-error A field is missing.
void bank.submit({ type: 'deposit', account: 'ada' });
// @ts-expect-error A field is misspelt.
void bank.submit({ type: 'open', account: 'ada', meno: 'new' });
// @ts-expect-error The command is missing.
void bank.submit();

resolvesTo<string>()(channel.machine('single').submit({ type: 'open', account: 'ada' }));
resolvesTo<number>()(channel.machine('single').query());
resolvesTo<number>()(channel.machine('single').query(undefined, { local: true }));
resolvesTo<'open' | 'close'>()(channel.machine('generic').submit({ type: 'open', account: 'ada' }));
// @ts-expect-error It has no query method.
void channel.machine('generic').query('ada');

resolvesTo<number>()(channel.block(timed).submit('start'));
resolvesTo<void>()(channel.block(timed).submit('stop'));

export const double: Pick<MachineHandle<Single>, 'submit'> = { submit: async () => 'done' };
export const handles: MachineHandle[] = [bank, channel.machine('single')];

export const widen = <M extends StateMachines>(typed: Channel<M>): Channel => typed;
const plain: Channel = channel;
resolvesTo<unknown>()(plain.machine('bank').submit({ any: 'thing' }));
resolvesTo<unknown>()(plain.machine('bank').query());
resolvesTo<number>()(plain.block(timed).submit('start'));
