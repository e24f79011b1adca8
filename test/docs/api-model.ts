// Reads the public API from the declarations, with TypeDoc, and finds what a reader would miss.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import {
  Application,
  Comment,
  Converter,
  DeclarationReflection,
  makeRecursiveVisitor,
  ReferenceType,
  ReflectionKind as Kind,
  ReflectionType,
  TypeScript as ts,
} from 'typedoc';

const ROOT = join(import.meta.dirname, '../..');
const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** Packages whose types a reader can look up in their own manuals. */
const KNOWN_PACKAGES = new Set([
  'typescript',
  'undici-types',
  ...Object.keys({ ...manifest.dependencies, ...manifest.peerDependencies }),
]);

/** All that './client' exports is in the main entry point too. */
const ENTRY_POINTS = Object.entries(manifest.exports)
  .filter(([path, target]) => target.types && path !== './client')
  .map(([path, { types }]) => ({
    specifier: manifest.name + path.slice(1),
    source: join(ROOT, types.default.replace('./dist/', '').replace(/\.d\.ts$/, '.ts')),
  }));

/**
 * `keyof typeof errorCodes` or `z.infer<typeof schema>` tells a reader nothing, so such an alias shows what it comes
 * to. Returns whether the declaration is one.
 */
function resolveDerivedType(context, reflection) {
  if (reflection.kind !== Kind.TypeAlias) return false;
  const [declaration] = context.getSymbolFromReflection(reflection).declarations;
  if (declaration.typeParameters || !/\btypeof\b/.test(declaration.getText())) return false;
  (reflection.comment ??= new Comment()).modifierTags.add('@useDeclaredType');
  return true;
}

/** The compiler forgets the name of a derived type such as `ErrorCode`, and would spell it out at each use. */
function nameDerivedTypes(project, aliases) {
  const shape = (fields, type) => fields?.map(({ name }) => name).join() ?? String(type);
  const byShape = new Map(aliases.map((alias) => [shape(alias.children, alias.type), alias]));
  function named(type) {
    const alias = byShape.get(shape(type.declaration?.children, type));
    if (alias) return ReferenceType.createResolvedReference(alias.name, alias, project);
    if (type.type === 'union') type.types = type.types.map(named);
    return type;
  }
  for (const user of Object.values(project.reflections))
    if (user.type && !aliases.includes(user)) user.type = named(user.type);
}

/** TypeDoc prints the methods of an object type as `any`, but prints a property that holds a function in full. */
function typeInlineMethods(project) {
  for (const method of project.getReflectionsByKind(Kind.Method)) {
    if (method.parent.kind !== Kind.TypeLiteral) continue;
    const holder = new DeclarationReflection('__type', Kind.TypeLiteral, method);
    method.type = new ReflectionType(Object.assign(holder, { signatures: method.signatures }));
  }
}

/** TypeDoc drops `undefined` from a tuple that the compiler gives it, such as an event's arguments. The source has it. */
function keepTupleAsWritten(context, reflection) {
  const written = context.getSymbolFromReflection(reflection)?.valueDeclaration?.type;
  if (reflection.kind === Kind.Property && written && ts.isTupleTypeNode(written))
    reflection.type = context.converter.convertType(context.withScope(reflection), written);
}

/**
 * The base types whose members the pages leave out, such as `EventEmitter<ChannelEvents>`. Those of our own types, and of
 * a `Pick` or `Partial` of one, are listed in place.
 */
export function foreignBasesOf({ extendedTypes = [] }) {
  return extendedTypes.flatMap((base) => {
    if (!base.reflection) return base.package === 'typescript' && base.typeArguments ? [] : [base];
    const given = new Map(
      base.reflection.typeParameters?.map(({ name }, i) => [name, base.typeArguments?.[i]]),
    );
    return foreignBasesOf(base.reflection).map((far) => {
      const typeArguments = far.typeArguments?.map((argument) => given.get(argument.name) ?? argument);
      return Object.create(far, { typeArguments: { value: typeArguments } });
    });
  });
}

/** A member under a symbol of our own is out of a user's reach. Those under the language's symbols are not. */
const isUnderPrivateSymbol = ({ name }) => /^\[.*\]$/.test(name) && !(name.slice(1, -1) in Symbol);

/** The object type that a declaration spells out in place, if it does. */
const inlineObject = ({ type }) =>
  type?.type === 'reflection' && type.declaration.children ? type.declaration : undefined;

/** The methods and fields of a class, an interface, an object type or an object. */
export const membersOf = (reflection) =>
  ((inlineObject(reflection) ?? reflection).children ?? []).filter((member) => !isUnderPrivateSymbol(member));

export const signaturesOf = (reflection) =>
  reflection.signatures ?? (reflection.getSignature ? [reflection.getSignature] : []);

/** A property that holds a function has its comment on that function's signature. */
export const commentOf = (reflection) =>
  [reflection, ...signaturesOf(reflection), ...(reflection.type?.declaration?.signatures ?? [])]
    .map(({ comment }) => comment)
    .find((comment) => comment?.hasVisibleComponent());

/** The types that the declaration's own signatures name, leaving out those of its members. */
function referencesOf(reflection) {
  const found = [];
  const visitor = makeRecursiveVisitor({
    reference: (type) => void (type.refersToTypeParameter || found.push(type)),
    reflection: ({ declaration }) => [declaration, ...membersOf(declaration)].forEach(visit),
  });
  function visit(part) {
    if (!part.kindOf(Kind.ConstructorSignature)) part.type?.visit(visitor);
    [signaturesOf(part), part.indexSignatures, part.parameters, part.typeParameters]
      .flatMap((parts) => parts ?? [])
      .forEach(visit);
  }
  visit(reflection);
  for (const base of foreignBasesOf(reflection)) base.visit(visitor);
  return found;
}

const belongsToClass = ({ kind, flags }) => kind === Kind.Constructor || flags.isStatic;

function place(reflection) {
  const source = reflection.sources?.[0];
  return source ? `${relative(ROOT, source.fullFileName)}:${source.line}` : place(reflection.parent);
}

/**
 * `entryPoints` has each one's exports. `supporting` has the types that their signatures use, directly or not, and
 * that none exports. An item is `{ reflection, members, uses }`, where `uses` are the reflections that it names.
 */
export async function readApi() {
  const app = await Application.bootstrapWithPlugins({
    options: join(ROOT, 'typedoc.json'),
    tsconfig: join(ROOT, 'tsconfig.json'),
    entryPoints: ENTRY_POINTS.map(({ source }) => source),
  });
  const derived = [];
  app.converter.on(Converter.EVENT_CREATE_DECLARATION, (context, reflection) => {
    if (resolveDerivedType(context, reflection)) derived.push(reflection);
    keepTupleAsWritten(context, reflection);
  });
  const project = await app.convert();
  if (!project || app.logger.hasErrors()) throw new Error('TypeDoc could not read the source.');
  nameDerivedTypes(project, derived);
  typeInlineMethods(project);

  const problems = new Set();

  function describe(reflection, isExported) {
    // Nobody can construct a class that is not exported.
    const members = membersOf(reflection)
      .filter((member) => isExported || !belongsToClass(member))
      .sort((a, b) => belongsToClass(b) - belongsToClass(a));
    const uses = new Set();
    for (const part of [reflection, ...members]) {
      // The comment of a class also serves its constructor.
      if (!commentOf(part) && part.kind !== Kind.Constructor)
        problems.add(`${place(part)}: ${part.name} has no doc comment`);
      for (const type of referencesOf(part)) {
        if (type.reflection?.parent?.kindOf(Kind.Module)) uses.add(type.reflection);
        else if (!type.reflection && !KNOWN_PACKAGES.has(type.package))
          problems.add(`${place(part)}: ${part.name} uses ${type.name}, which a reader cannot look up`);
      }
    }
    uses.delete(reflection);
    return { reflection, members, uses: [...uses] };
  }

  const entryPoints = ENTRY_POINTS.map(({ specifier, source }) => {
    const module = project.children.find(({ sources }) => sources[0].fullFileName === source);
    // The plugin puts the types that are used but not exported in a module of their own.
    const exported = module.children.filter(({ kind }) => kind !== Kind.Module);
    return {
      specifier,
      items: exported.filter((one) => !one.isReference()).map((one) => describe(one, true)),
      reexports: exported.filter((one) => one.isReference()).map((one) => one.getTargetReflectionDeep()),
    };
  });

  const items = new Map(entryPoints.flatMap(({ items }) => items).map((item) => [item.reflection, item]));
  const supporting = [];
  // The loop also reaches the items that it adds.
  for (const { uses } of items.values()) {
    for (const used of uses.filter((one) => !items.has(one))) {
      supporting.push(describe(used, false));
      items.set(used, supporting.at(-1));
    }
  }
  return {
    entryPoints,
    supporting,
    problems: [...problems].sort(new Intl.Collator('en', { numeric: true }).compare),
  };
}
