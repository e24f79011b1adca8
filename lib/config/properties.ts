import { HIDDEN, SECRET_VARIABLE } from '../core/secret.js';
import { suggest } from '../util/suggest.js';
import { DISCOVERY_PROPERTY } from './discovery.js';
import { errorAt } from './model/description.js';
import type { Placeholders } from './model/placeholders.js';
import type { FilledEntry } from './model/settings.js';
import { anyOf, didYouMean, quote } from './model/wording.js';

/* Properties that set a layer's option directly, with no placeholder in the stack. */

/** The property of the same name sets these in every layer that has them, whatever the stack says. */
const SECURITY_OPTIONS = ['allow_insecure', 'secret', 'tls_cert', 'tls_key', 'tls_ca'];

/**
 * The placeholders of the ready stacks. A program may pass one set of these to whichever stack it runs on, so they
 * only ever fill placeholders. Otherwise `members`, meant for `raft`, would also fix the voters of `elastic`.
 */
export const PLACEHOLDER_ONLY: readonly string[] = [
  ...['bind_addr', 'bind_port', 'port_range', 'external_addr', 'external_port', 'mcast_addr', 'mcast_port'],
  ...['hosts', 'members', 'observers', 'server_id', 'learner', 'never_found', 'data_dir'],
  ...['min_members', 'on_quorum_loss'],
];

const optionsOf = ({ definition }: FilledEntry): string[] => Object.keys(definition.options ?? {});
const qualified = ({ definition }: FilledEntry, option: string): string => `${definition.name}.${option}`;

/** The properties, such as `REPLICA.session_timeout`, that would set an option of that name. */
const qualifiedNames = (entries: readonly FilledEntry[], option: string): string[] =>
  entries.filter((entry) => optionsOf(entry).includes(option)).map((entry) => qualified(entry, option));

/** Sets the options that properties name. Call it when the stack's own placeholders have all been filled. */
export function withProperties(entries: readonly FilledEntry[], placeholders: Placeholders): FilledEntry[] {
  const secured = entries.map((entry) => withSecurityOptions(entry, placeholders));
  const unused = placeholders.unusedProperties.filter((property) => !PLACEHOLDER_ONLY.includes(property));

  return secured.map((entry) => {
    const options = optionsOf(entry);
    for (const property of unused) {
      if (options.includes(property)) checkUnambiguous(property, entry, entries);
      else checkQualified(property, entry);
    }
    const named = (propertyFor: (option: string) => string) =>
      Object.fromEntries(
        options
          .filter((option) => unused.includes(propertyFor(option)))
          .map((option) => [option, propertyFor(option)]),
      );
    const bare = placeholders.override(
      entry.settings,
      named((option) => option),
      entry.place,
    );
    // The qualified name comes last, so that it wins.
    const settings = placeholders.override(
      bare,
      named((option) => qualified(entry, option)),
      entry.place,
    );
    return { ...entry, settings };
  });
}

function withSecurityOptions(entry: FilledEntry, placeholders: Placeholders): FilledEntry {
  const options = SECURITY_OPTIONS.filter((option) => optionsOf(entry).includes(option));
  const properties = Object.fromEntries(options.map((option) => [option, option]));
  const settings = placeholders.override(entry.settings, properties, entry.place);
  const lacksSecret =
    options.includes('secret') &&
    !settings.some(({ name, value }) => name === 'secret' && value !== undefined);
  if (!lacksSecret) return { ...entry, settings };
  const secret = placeholders.fill({ name: 'secret', value: `\${${SECRET_VARIABLE}}`, place: entry.place });
  return { ...entry, settings: [...settings.filter(({ name }) => name !== 'secret'), secret] };
}

function checkUnambiguous(property: string, { place }: FilledEntry, entries: readonly FilledEntry[]): void {
  const choices = [...new Set(qualifiedNames(entries, property))];
  if (choices.length === 1) return;
  const cause = `The property ${quote(property)} is ambiguous: ${choices.length} layers have that option.`;
  throw errorAt(place, 'BAD_OPTION', `${cause} Write ${anyOf(choices.map(quote))}.`);
}

/** A property that names a layer of the stack was surely meant for it, so an unknown option is an error. */
function checkQualified(property: string, entry: FilledEntry): void {
  const prefix = qualified(entry, '');
  const option = property.slice(prefix.length);
  const options = optionsOf(entry);
  if (!property.startsWith(prefix) || options.includes(option)) return;
  const cause = `The property ${shown(property)} names no option of ${entry.definition.name}.`;
  const cure = options.length > 0 ? `Its options are ${options.join(', ')}.` : 'It takes no options.';
  throw errorAt(entry.place, 'UNKNOWN_OPTION', `${cause}${didYouMean(option, options)} ${cure}`);
}

/** In `-DTCP.secret:VALUE`, the padding of a base64 value passes for the equals sign, and the value for the name. */
const shown = (property: string): string => quote(property.replace(/(?<=secret):.*/is, `:${HIDDEN}`));

/** Says that a property has no effect, and what it may have been meant as. */
export function unusedPropertyWarning(
  property: string,
  entries: readonly FilledEntry[],
  placeholderNames: readonly string[],
): string {
  if (property === DISCOVERY_PROPERTY)
    return `The stack reaches no other member, so the property ${quote(property)} has no effect.`;
  const meant = qualifiedNames(entries, property);
  if (meant.length > 0) {
    const cure = `To set the option of that name, write ${anyOf(meant.map(quote))}.`;
    return `The stack has no placeholder for the property ${shown(property)}, so it has no effect. ${cure}`;
  }
  const options = entries.flatMap((entry) =>
    optionsOf(entry).map((option) => (property.includes('.') ? qualified(entry, option) : option)),
  );
  const nearest = suggest(property, [
    ...placeholderNames,
    ...options.filter((option) => !PLACEHOLDER_ONLY.includes(option)),
  ]);
  const hint = nearest === undefined ? '' : ` Did you mean ${quote(nearest)}?`;
  return `The stack has no placeholder or option for the property ${shown(property)}, so it has no effect.${hint}`;
}
