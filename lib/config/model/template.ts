import { errorAt, type Place } from './description.js';
import { quote } from './wording.js';

/** A value's text, cut into literal parts and placeholders. */
export type Template = readonly (string | Placeholder)[];

/** `${a,b:fallback}` */
export interface Placeholder {
  readonly names: readonly string[];
  readonly fallback: Template | undefined;
}

const OPEN = '${';
const ESCAPED_OPEN = '$${';
export const MAX_DEPTH = 16;

/** Text that reads back as itself, whatever it holds. */
export const escapePlaceholders = (text: string): string => text.replaceAll(OPEN, () => ESCAPED_OPEN);

export function parseTemplate(text: string, place: Place, shown = quote(text)): Template {
  const tokens = text.split(/(\$\$\{|\$\{|[:}])/).filter((token) => token !== '');
  let next = 0;

  const refuse = (cause: string) =>
    errorAt(
      place,
      'BAD_OPTION',
      `${shown} ${cause}. Write \${name} or \${name:default}, or $\${ for a plain \${.`,
    );

  function parts(depth: number): Template {
    if (depth > MAX_DEPTH) throw refuse(`nests placeholders more than ${MAX_DEPTH} deep`);
    const template: (string | Placeholder)[] = [];
    for (let token = tokens[next++]; token !== undefined; token = tokens[next++]) {
      if (token === '}' && depth > 0) return template;
      if (token === OPEN) template.push(placeholder(depth));
      else template.push(token === ESCAPED_OPEN ? OPEN : token);
    }
    if (depth > 0) throw refuse('has a placeholder with no closing brace');
    return template;
  }

  function placeholder(depth: number): Placeholder {
    const names = (tokens[next++] ?? '').split(',').map((name) => name.trim());
    if (names.some((name) => /^$|[:{}]/.test(name))) throw refuse('has a placeholder that lacks a name');
    const end = tokens[next++];
    if (end === '}') return { names, fallback: undefined };
    if (end === ':') return { names, fallback: parts(depth + 1) };
    throw refuse(
      end === undefined ? 'has a placeholder with no closing brace' : 'has a placeholder inside a name',
    );
  }

  return parts(0);
}

/** Every name that the template could look up, in the order that it would. */
export const namesIn = (template: Template): string[] =>
  template.flatMap((part) =>
    typeof part === 'string' ? [] : [...part.names, ...namesIn(part.fallback ?? [])],
  );
