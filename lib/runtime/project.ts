import { createHash } from 'node:crypto';
import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, dirname, isAbsolute, join, relative, sep } from 'node:path';
import { isDeepStrictEqual } from 'node:util';

/** How a process was started. */
export interface Launch {
  readonly argv: readonly string[];
  readonly env: Readonly<Record<string, string | undefined>>;
  cwd(): string;
}

interface Manifest {
  readonly name?: unknown;
  readonly dependencies?: { readonly quorate?: unknown } | null;
}

interface Package {
  readonly folder: string;
  readonly manifest: Manifest;
}

const MODULES = `${sep}node_modules${sep}`;

/** A file that cannot be read counts as missing. */
function attempt<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The path itself, and then each folder above it. */
const ancestorsOf = (path: string): string[] =>
  dirname(path) === path ? [path] : [path, ...ancestorsOf(dirname(path))];

/** The last part of the path need not exist: `node main` leaves the extension out. */
const realPathOf = (path: string): string =>
  attempt(() => realpathSync(path)) ??
  (dirname(path) === path ? path : join(realPathOf(dirname(path)), basename(path)));

const manifestIn = (folder: string): Manifest | undefined =>
  attempt(() => (JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')) as Manifest | null) ?? {});

/** Whether the folder is like dist/, whose package.json copies one further up, or only sets the module type. */
function isBuildOutput({ folder, manifest }: Package, above: readonly Package[]): boolean {
  if (manifest.name !== undefined) return above.some((one) => one.manifest.name === manifest.name);
  // Two projects may have identical nameless manifests, but each project then has its own node_modules.
  if (existsSync(join(folder, 'node_modules'))) return false;
  return Object.keys(manifest).join() === 'type' || isDeepStrictEqual(manifest, above[0]?.manifest);
}

function packageOf(path: string): string | undefined {
  const home = attempt(() => realPathOf(homedir()));
  const packages = ancestorsOf(path).flatMap((folder) => {
    const manifest = manifestIn(folder);
    // A stray `npm install` of another package leaves a nameless package.json in the home folder.
    const isStray = manifest?.name === undefined && !manifest?.dependencies?.quorate && folder === home;
    return manifest && !isStray ? [{ folder, manifest }] : [];
  });
  const own = packages.find((one, place) => !isBuildOutput(one, packages.slice(place + 1))) ?? packages[0];
  return own?.folder;
}

function scriptOf({ argv: [, script], env }: Launch): string | undefined {
  if (!script || !isAbsolute(script)) return undefined;
  // The children of a PM2 process inherit `pm_exec_path`, so it counts only when the script is PM2's own wrapper.
  return basename(script).startsWith('ProcessContainer') ? (env.pm_exec_path ?? script) : script;
}

/** The folder that holds the outermost node_modules of a path. */
const installerOf = (path: string): string | undefined =>
  path.includes(MODULES) ? realPathOf(path.slice(0, path.indexOf(MODULES) + 1)) : undefined;

function locate(launch: Launch): { folder: string; name: unknown } {
  const at = (folder: string) => ({ folder, name: manifestIn(folder)?.name });
  const cwd = realPathOf(attempt(() => launch.cwd()) ?? sep);
  const script = scriptOf(launch);
  if (!script) return at(packageOf(cwd) ?? cwd);

  const file = realPathOf(script);
  const root = packageOf(file);
  const manifest = root === undefined ? undefined : manifestIn(root);
  const installer = installerOf(script) ?? installerOf(file);
  const isOurCommand = manifest?.name === 'quorate';
  if (!installer && !isOurCommand)
    return at(root ?? (existsSync(join(file, 'index.js')) ? file : dirname(file)));
  // The script is an installed application. Its own folder may have its version in the name, so use the installer's.
  if (installer && manifest?.dependencies?.quorate) return { folder: installer, name: manifest.name };
  // A tool, such as a test runner or a framework's server, runs the project that it is started in.
  return at(packageOf(cwd) ?? installer ?? root ?? cwd);
}

/** Whether the folder is one of several that hold the releases of a deployment. */
function isRelease(folder: string): boolean {
  const parent = dirname(folder);
  if (basename(parent) === 'releases') return true;
  // During a deploy, `current` may point to another release, so a link to any sibling counts.
  return [parent, dirname(parent)].some((place) => {
    const link = join(place, 'current');
    const target = attempt(() => realpathSync(link));
    return target !== undefined && target !== link && dirname(target) === parent;
  });
}

/**
 * Replaces the release's name with `*`. Old and new releases run side by side during a deploy, and would each grant a
 * lock if they were two groups.
 */
function withoutRelease(folder: string): string {
  const release = ancestorsOf(folder).find(isRelease);
  return release ? join(dirname(release), '*', relative(release, folder)) : folder;
}

/** The same for all processes of one project on this machine, and different for any other project. */
export function projectOf(launch: Launch): string {
  const { folder, name } = locate(launch);
  // With no name to go by, the releases of one project look just like neighbouring projects.
  const place = name === undefined ? folder : withoutRelease(folder);
  return createHash('sha256')
    .update(JSON.stringify([place, name]))
    .digest('hex')
    .slice(0, 16);
}

let own: string | undefined;

/** Fixed at first use, since the process may change its directory, and a deploy may delete its folder. */
export const ownProject = (): string => (own ??= projectOf(process));
