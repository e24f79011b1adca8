import { readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import ts from 'typescript';
import { importRule, resolve, ROOT } from './imports.js';

/** An editor keeps the linter running while the files change. */
const FRESH_MS = 30_000;
const folderOf = path.posix.dirname;
let graphs;

/** Who imports whom, by file and by folder. A subfolder counts as a folder of its own. */
function readGraphs() {
  const [files, folders] = [new Map(), new Map()];
  const link = (graph, from, to) => from !== to && graph.set(from, (graph.get(from) ?? new Set()).add(to));
  for (const top of ['lib', 'protocols']) {
    for (const entry of readdirSync(path.join(ROOT, top), { recursive: true })) {
      if (!/\.c?ts$/.test(entry)) continue;
      const file = `${top}/${entry.replaceAll(path.sep, '/')}`;
      for (const { fileName } of ts.preProcessFile(readFileSync(path.join(ROOT, file), 'utf8'))
        .importedFiles) {
        if (!fileName.startsWith('.') || fileName.endsWith('.json')) continue;
        link(files, file, resolve(file, fileName));
        link(folders, folderOf(file), folderOf(resolve(file, fileName)));
      }
    }
  }
  return { files, folders, staleAt: Date.now() + FRESH_MS };
}

/** The shortest chain of imports from one to the other, if there is one. */
function chain(graph, from, to) {
  const chains = new Map([[from, [from]]]);
  for (const [node, steps] of chains) {
    if (node === to) return steps;
    for (const next of graph.get(node) ?? []) if (!chains.has(next)) chains.set(next, [...steps, next]);
  }
  return undefined;
}

function violation(file, specifier) {
  if (!specifier.startsWith('.')) return undefined;
  if (!graphs || Date.now() > graphs.staleAt) graphs = readGraphs();
  const target = resolve(file, specifier);
  const back =
    chain(graphs.files, target, file) ??
    (folderOf(target) === folderOf(file)
      ? undefined
      : chain(graphs.folders, folderOf(target), folderOf(file)));
  return back && `This import closes a cycle: ${[back.at(-1), ...back].join(' -> ')}`;
}

/** Forbids import cycles between files and between folders. The usual plugins pass over folders and imports of types. */
export const noCycle = importRule(violation);
