import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, normalize } from 'node:path';
import { expect } from 'chai';
import { parsers } from 'prettier/plugins/markdown';
import { ROOT } from '../support/processes.js';
import { anchorMaker } from './markdown.js';

const INDEX = 'docs/README.md';

/** A path in the repository, as in `lib/core/` or `node examples/chat.js`, but not the end of a longer one. */
const SOURCE_PATH = /(?<![\w./-])(?:\.\/)?((?:lib|protocols|test|examples)\/[\w./*{-]*)/g;

/** In a path, a pattern or a placeholder in capitals, as in `test/fuzz/*.test.ts` or `protocols/ROLE/`. */
const VARIABLE_PART = /[^/]*(?:[*{]|\b(?!README\b)[A-Z]+\b).*/;

const nodesOf = (node) => [node, ...(node.children ?? []).flatMap(nodesOf)];
const textOf = (node) =>
  nodesOf(node)
    .map(({ value = '' }) => value)
    .join('');

async function readPage(file) {
  const nodes = nodesOf(await parsers.markdown.parse(readFileSync(join(ROOT, file), 'utf8'), {}));
  const anchors = nodes
    .filter(({ type }) => type === 'heading')
    .map(textOf)
    .map(anchorMaker());
  const links = nodes
    .filter(({ url }) => url !== undefined && !/^[a-z]+:/.test(url))
    .map(({ url, position }) => {
      const [path, anchor] = url.split('#').map(decodeURIComponent);
      const target = path ? normalize(join(dirname(file), path)) : file;
      return { place: `${file}:${position.start.line}`, url, target, anchor };
    });
  const paths = nodes.flatMap(({ value = '', position }) =>
    Array.from(value.matchAll(SOURCE_PATH), ([, path]) => ({
      place: `${file}:${position.start.line}`,
      path: path.replace(/\.+$/, ''),
    })),
  );
  return { anchors, links, paths };
}

const exists = (path) => existsSync(join(ROOT, path));
const expectNone = (faults) => expect(faults.length, `\n${faults.join('\n')}\n`).to.equal(0);

describe('the manual', () => {
  const pages = new Map();
  const all = (part) => [...pages.values()].flatMap((page) => page[part]);

  before(async () => {
    const docs = readdirSync(join(ROOT, 'docs'), { recursive: true }).map((name) => `docs/${name}`);
    for (const file of ['README.md', 'CONTRIBUTING.md', 'CHANGELOG.md', ...docs])
      if (file.endsWith('.md')) pages.set(file, await readPage(file));
  });

  it('links only to files and headings that exist', async () => {
    const faults = [];
    for (const { place, url, target, anchor } of all('links')) {
      if (!exists(target)) faults.push(`${place}: no such file: ${url}`);
      else if (anchor && target.endsWith('.md')) {
        const { anchors } = pages.get(target) ?? (await readPage(target));
        if (!anchors.includes(anchor)) faults.push(`${place}: no such heading: ${url}`);
      }
    }
    expectNone(faults);
  });

  it('names only source files and folders that exist', () => {
    const missing = all('paths').filter(({ path }) => !exists(path.replace(VARIABLE_PART, '')));
    expectNone(missing.map(({ place, path }) => `${place}: no such path: ${path}`));
  });

  it(`has no page that a reader cannot reach from ${INDEX}`, () => {
    const reached = new Set([INDEX]);
    for (const file of reached) for (const { target } of pages.get(file)?.links ?? []) reached.add(target);
    const lost = [...pages.keys()].filter((file) => file.startsWith('docs/') && !reached.has(file));
    expectNone(lost.map((file) => `${file}: no chain of links leads here`));
  });
});
