import { execFileSync } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { Child } from './child.js';

const SOURCES = fileURLToPath(new URL('java', import.meta.url));

// The throughput collector, and a heap that need not grow during a measurement.
const OPTIONS = ['-XX:+UseParallelGC', '-Xms1g', '-Xmx1g', '-Djava.net.preferIPv4Stack=true'];

const classpath = (...more) => [...more, process.env.JGROUPS_CLASSPATH].join(delimiter);

const run = (program, args) => execFileSync(program, args, { encoding: 'utf8', stdio: 'pipe' });

/** Those of Java, JGroups and jgroups-raft that are there. Running a source file proves that there is a compiler. */
export const javaVersions = () =>
  JSON.parse(run('java', ['-cp', classpath(), join(SOURCES, 'Versions.java')]));

export function compile(mainClass, directory) {
  const source = join(SOURCES, `${mainClass}.java`);
  run('javac', ['-proc:none', '-cp', classpath(), '-sourcepath', SOURCES, '-d', directory, source]);
}

/** A child process that runs a `Driver`. It takes one call at a time. */
export class Jvm extends Child {
  #replies = createInterface({ input: this.stdout })[Symbol.asyncIterator]();

  constructor(mainClass, directory, args) {
    super(['java', ...OPTIONS, '-cp', classpath(directory), mainClass, ...args]);
  }

  async call(...words) {
    this.stdin.write(`${words.join('\t')}\n`);
    for (let line; !(line = await this.#replies.next()).done;) {
      // The JVM prints its own warnings to the same stream.
      if (line.value.startsWith('= ')) return JSON.parse(line.value.slice(2));
    }
    throw await this.failureOf(words[0]);
  }
}
