// Lays the public API out as Markdown: a page for each entry point, with a list item for each method and field.
import { ReflectionKind as Kind } from 'typedoc';
import { anchorMaker, code, GENERATED, table } from './markdown.js';
import { commentOf, foreignBasesOf, membersOf, readApi, signaturesOf } from './api-model.js';

export const API_FOLDER = 'docs/reference/api';

const SECTIONS = {
  Classes: Kind.Class,
  'Functions and constants': Kind.Function | Kind.Variable,
  Types: ~(Kind.Class | Kind.Function | Kind.Variable),
};

const codeBlock = (text) => `\`\`\`ts\n${text}\n\`\`\``;
const paragraphs = (...parts) => parts.flat().filter(Boolean).join('\n\n');
const listItem = (head, ...rest) => `- ${paragraphs(head, ...rest).replace(/\n(?=.)/g, '\n  ')}`;
const byName = (a, b) => a.reflection.name.localeCompare(b.reflection.name, 'en');

/** TypeDoc's name for a destructured parameter. */
const UNNAMED = /(\.\.\.)?__namedParameters/g;
const typeText = (type) =>
  String(type)
    .replaceAll('<ArrayBufferLike>', '')
    .replace(UNNAMED, (_, rest) => (rest ? '...args' : 'options'));

const prose = (parts = []) =>
  parts.map(({ kind, text }) => (kind === 'inline-tag' ? code(text) : text)).join('');

function commentText(comment) {
  const tags = (comment?.blockTags ?? []).map(({ tag, content }) => {
    const label = `${tag[1].toUpperCase()}${tag.slice(2)}:`;
    return `${label}${content[0]?.text.startsWith('```') ? '\n\n' : ' '}${prose(content)}`;
  });
  return paragraphs(prose(comment?.summary), tags);
}

function typeParameters({ typeParameters: all }) {
  const one = ({ name, type }) => (type ? `${name} extends ${typeText(type)}` : name);
  return all?.length ? `<${all.map(one).join(', ')}>` : '';
}

function parameter({ name, flags, defaultValue, type }) {
  const isOptional = flags.isOptional || defaultValue !== undefined;
  return typeText(`${flags.isRest ? '...' : ''}${name}${isOptional ? '?' : ''}: ${type}`);
}

function call(name, signature) {
  const head = `${name}${typeParameters(signature)}(${(signature.parameters ?? []).map(parameter).join(', ')})`;
  return signature.kind === Kind.ConstructorSignature ? head : `${head}: ${typeText(signature.type)}`;
}

const parameterNotes = ({ parameters = [] }) =>
  parameters
    .filter(({ comment }) => comment)
    .map(({ name, comment }) => listItem(`${code(name)}: ${commentText(comment)}`));

function memberItems(member) {
  const { kind, flags, parent } = member;
  const key = member.name.replace(/^\[/, '[Symbol.');
  const name =
    kind === Kind.Constructor
      ? `new ${parent.name}`
      : `${flags.isStatic ? 'static ' : ''}${key}${flags.isOptional ? '?' : ''}`;
  const item = (declaration, comment, notes) =>
    listItem([code(declaration), commentText(comment)].filter(Boolean).join('\\\n'), notes);

  const signatures = member.signatures ?? member.type?.declaration?.signatures;
  if (signatures)
    return signatures.map((one) => item(call(name, one), one.comment ?? member.comment, parameterNotes(one)));
  const type = member.type ?? signaturesOf(member)[0].type;
  const fields = membersOf(member).filter(commentOf).flatMap(memberItems);
  return [item(`${name}: ${typeText(type)}`, commentOf(member), fields)];
}

/** A union of objects, or one whose cases have comments, reads best as a list. */
function unionItems({ types, elementSummaries }) {
  return types.map((type, index) => {
    const fields = type.declaration ? membersOf(type.declaration).filter(commentOf) : [];
    const head = [code(typeText(type)), prose(elementSummaries?.[index])].filter(Boolean).join('\\\n');
    return listItem(head, fields.flatMap(memberItems));
  });
}

/** What comes before the members. */
function declaration(reflection, members) {
  const { kind, name, type } = reflection;
  const comment = commentText(commentOf(reflection));
  const generic = name + typeParameters(reflection);
  const calls = (label, signatures = []) => signatures.map((one) => call(label, one));

  if (kind === Kind.Function) {
    const { signatures } = reflection;
    const lines = calls(`function ${name}`, signatures);
    return [comment, codeBlock(lines.join(';\n')), ...signatures.flatMap(parameterNotes)];
  }
  if (type && members.length === 0) {
    if (kind === Kind.Variable) return [comment, codeBlock(`const ${name}: ${typeText(type)}`)];
    if (type.type === 'union' && (type.elementSummaries || type.types.some((one) => one.declaration)))
      return [comment, `${code(generic)} is one of these:`, ...unionItems(type)];
    return [comment, codeBlock(`type ${generic} = ${typeText(type)}`)];
  }
  const bases = foreignBasesOf(reflection);
  const heading = bases.length > 0 ? `${generic} extends ${bases.map(typeText).join(', ')}` : generic;
  const indexes = (reflection.indexSignatures ?? []).map(
    (one) => `[${parameter(one.parameters[0])}]: ${typeText(one.type)}`,
  );
  return [
    comment,
    heading !== name && code(heading),
    ...[...calls('', reflection.signatures), ...indexes].map((text) => listItem(code(text))),
  ];
}

/** Puts a page's items in order, and notes in `urls` where each is. */
function layOut({ file, title, items, ...page }, urls) {
  const anchorOf = anchorMaker();
  anchorOf(title);
  const sections = Object.entries(SECTIONS)
    .map(([heading, kinds]) => ({
      heading,
      items: items.filter(({ reflection }) => reflection.kindOf(kinds)).sort(byName),
    }))
    .filter(({ items }) => items.length > 0);
  for (const { heading, items } of sections) {
    anchorOf(heading);
    for (const { reflection } of items) urls.set(reflection, `${file}#${anchorOf(reflection.name)}`);
  }
  return { ...page, file, title, sections };
}

function render({ file, title, introduction, sections, reexports = [] }, urls) {
  const link = (target) => `[${target.name}](${urls.get(target).replace(new RegExp(`^${file}`), '')})`;
  const links = (label, targets) => targets.length > 0 && `${label}: ${targets.map(link).join(', ')}.`;
  const entry = ({ reflection, members, uses }) =>
    paragraphs(
      `### ${reflection.name}`,
      declaration(reflection, members),
      members.flatMap(memberItems),
      links('Types used', uses),
    );
  return paragraphs(
    GENERATED,
    `# ${title}`,
    introduction,
    sections.map(({ heading, items }) =>
      listItem(
        links(
          heading,
          items.map(({ reflection }) => reflection),
        ),
      ),
    ),
    links('Also exported', reexports),
    sections.flatMap(({ heading, items }) => [`## ${heading}`, ...items.map(entry)]),
  );
}

function indexPage(pages) {
  const values = ({ sections }) =>
    sections
      .filter(({ heading }) => heading !== 'Types')
      .flatMap(({ items }) => items.map(({ reflection }) => code(reflection.name)));
  const rows = pages.map((page) => [`[${page.title}](${page.file})`, values(page).join(', ')]);
  return paragraphs(
    GENERATED,
    '# API reference',
    'Each entry point of the package has a page that lists its exports, with their methods, options and fields. ' +
      'To learn how to use them, start with the [guides](../../README.md).',
    table(['Import from', 'Classes, functions and constants'], rows),
    'If a signature uses a type that no entry point exports, [Supporting types](supporting-types.md) has it. ' +
      '[Errors](../errors.md), [limits](../limits.md) and the [options of layers](../layers.md) have pages of their own.',
  );
}

/** The text of each page by its path, and a line for each public name that a reader could not look up. */
export async function apiReference() {
  const { entryPoints, supporting, problems } = await readApi();
  const urls = new Map();
  const entryPages = entryPoints.map(({ specifier, ...rest }) => {
    const file = `${specifier.split('/').at(-1)}.md`;
    const introduction = `The exports of ${code(`'${specifier}'`)}. The [index](README.md) lists the other entry points.`;
    return layOut({ ...rest, file, title: specifier, introduction }, urls);
  });
  const supportingPage = layOut(
    {
      file: 'supporting-types.md',
      title: 'Supporting types',
      introduction:
        'The signatures in the [API reference](README.md) use these types. You cannot import them by name.',
      items: supporting,
    },
    urls,
  );
  const pages = [...entryPages, supportingPage].map((page) => [page.file, render(page, urls)]);
  const files = [['README.md', indexPage(entryPages)], ...pages];
  return {
    files: Object.fromEntries(files.map(([file, text]) => [`${API_FOLDER}/${file}`, text])),
    problems,
  };
}
