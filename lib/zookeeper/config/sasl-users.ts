import { errorAt } from '../../config/model/description.js';
import { didYouMean, quote } from '../../config/model/wording.js';
import type { Entries } from './entries.js';
import { localPath, readConfigFile } from './files.js';
import { type LoginModule, parseJaas } from './jaas.js';

const DIGEST_MODULE = 'org.apache.zookeeper.server.auth.DigestLoginModule';
/** Kafka's installations often name this one. ZooKeeper reads the same options from it. */
const KAFKA_MODULE = 'org.apache.kafka.common.security.plain.PlainLoginModule';
const USER_PREFIX = 'user_';

/** Passwords by user name, or undefined if there is no section for the server. */
export function readSaslUsers(entries: Entries): Map<string, string> | undefined {
  const pointer = entries.filled('java.security.auth.login.config');
  const chosen = entries.filled('sasl.serverconfig');
  const superPassword = entries.filled('SASLAuthenticationProvider.superPassword')?.verbatim;
  if (!pointer) {
    if (chosen) throw chosen.error('names a section of no file. Add -Djava.security.auth.login.config=FILE.');
    return undefined;
  }

  // To Java, a second equals sign means "this file and no other".
  const file = localPath(pointer.path().replace(/^=/, ''));
  const sections = parseJaas(readConfigFile(file, `Correct ${pointer.place}.`), file);
  const name = chosen?.text() ?? 'Server';
  const modules = sections.get(name);
  if (!modules) {
    const lack = `${file} has no section ${quote(name)}`;
    if (chosen) throw chosen.error(`is set, but ${lack}.${didYouMean(name, sections.keys())} Add it.`);
    const found = sections.size > 0 ? ` (only ${[...sections.keys()].join(', ')})` : '';
    entries.notes.push(`${lack}${found}, so SASL is off.`);
    return undefined;
  }

  const users = new Map(modules.flatMap((module) => usersOf(module, entries.properties)));
  if (users.size === 0) entries.notes.push(`${file}: ${name} has no user_NAME option, so every login fails.`);
  if (superPassword !== undefined && users.has('super')) users.set('super', superPassword);
  return users;
}

function usersOf(
  { className, options, place }: LoginModule,
  properties: Readonly<Record<string, string>>,
): [user: string, password: string][] {
  if (className !== DIGEST_MODULE && className !== KAFKA_MODULE) {
    const what = className.includes('Krb5') ? 'Kerberos' : `The login module ${quote(className)}`;
    const cure = `Use ${DIGEST_MODULE} with user_NAME="password" options.`;
    throw errorAt(place, 'BAD_OPTION', `${what} is not supported. ${cure}`);
  }
  // Left as it is, a placeholder would be a password that anyone can guess.
  const expand = (option: string, value: string) =>
    value.replace(/\$\{([^{}]*)\}/g, (_all, property: string) => {
      const replacement = Object.hasOwn(properties, property) ? properties[property] : undefined;
      if (replacement !== undefined) return replacement;
      const message = `${option} has a \${...} that no flag sets. Pass it with -D, or write the password out.`;
      throw errorAt(place, 'BAD_OPTION', message);
    });
  return [...options]
    .filter(([option]) => option.startsWith(USER_PREFIX))
    .map(([option, value]) => [option.slice(USER_PREFIX.length), expand(option, value)]);
}
