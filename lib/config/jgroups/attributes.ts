import { errorAt } from '../model/description.js';
import type { FilledSetting } from '../model/placeholders.js';
import { didYouMean, quote } from '../model/wording.js';
import type { Draft, DraftLayer } from './draft.js';
import { carriedAs, type AttributeRule, type Protocol } from './rules.js';
import { COMMON_ATTRIBUTES } from './table.js';

/** A protocol as the file gives it, with its placeholders filled. */
export interface WrittenProtocol {
  readonly name: string;
  readonly place: string;
  readonly protocol: Protocol;
  readonly settings: readonly FilledSetting[];
}

/** Hands each attribute to the layers that take the protocol's job, or notes why it is left out. */
export function translateAttributes(
  written: WrittenProtocol,
  targets: readonly DraftLayer[],
  draft: Draft,
): void {
  const { name: protocolName, protocol } = written;
  if (protocol.attributes === 'any') return;
  // Our own options work too, so that a JGroups file can be edited rather than rewritten.
  const ownOptions = targets.flatMap(({ definition }) => Object.keys(definition.options ?? {}));
  const rules = new Map<string, AttributeRule>([
    ...ownOptions.map((option) => [option, carriedAs(option)] as const),
    ...Object.entries({ ...COMMON_ATTRIBUTES, ...protocol.attributes }),
  ]);

  const leftOutByReason = new Map<string, string[]>();
  function leaveOut({ name, value }: FilledSetting, why: string): void {
    if (value !== undefined) leftOutByReason.set(why, [...(leftOutByReason.get(why) ?? []), name]);
  }

  function carry(setting: FilledSetting, layer: DraftLayer, option: string): void {
    const earlier = layer.settings.get(option);
    if (earlier?.value !== undefined)
      return leaveOut(setting, `${earlier.writtenAs ?? option} has set ${layer.name} ${option}`);
    layer.settings.set(option, { ...setting, name: option });
    if (option !== setting.name && setting.value !== undefined)
      draft.note(setting, `${protocolName} ${setting.name} becomes ${layer.name} ${option}`);
  }

  for (const given of written.settings) {
    const setting = { ...given, writtenAs: `${protocolName} ${given.name}` };
    const rule = rules.get(setting.name);
    switch (rule?.kind) {
      case undefined:
        throw unknownAttribute(protocolName, setting, [...rules.keys()]);
      case 'refused':
        if (setting.value === undefined) break;
        throw errorAt(setting.place, 'BAD_OPTION', `${setting.writtenAs} is not supported. ${rule.instead}`);
      case 'left out':
        leaveOut(setting, rule.why);
        break;
      case 'input':
        if (setting.value !== undefined) for (const layer of targets) layer.inputs.set(setting.name, setting);
        break;
      case 'carried':
        if (rule.zeroIsUnset && Number(setting.value) === 0) leaveOut(setting, 'for 0, our default applies');
        else for (const layer of targets) carry(setting, layer, rule.option);
    }
  }

  // A protocol that is left out has a note already, so its attributes need none.
  if (targets.length === 0) return;
  for (const [why, names] of leftOutByReason)
    draft.note(
      written,
      `${protocolName} ${names.join(', ')} ${names.length > 1 ? 'are' : 'is'} left out: ${why}`,
    );
}

const unknownAttribute = (protocol: string, { name, place }: FilledSetting, known: readonly string[]) =>
  errorAt(
    place,
    'UNKNOWN_OPTION',
    `${protocol} has no attribute ${quote(name)}, in JGroups 3 to 5 or here.` +
      (didYouMean(name, known) || ' Correct it or remove it.'),
  );
