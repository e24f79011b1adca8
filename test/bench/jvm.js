import { execFileSync, spawn } from 'node:child_process';
import { delimiter, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const SOURCES = fileURLToPath(new URL('java', import.meta.url));
const LOG_TAIL_CHARS = 2000;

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
export class Jvm {
  #child;
  #closed;
  #replies;
  #log = '';

  constructor(mainClass, directory, args) {
    this.#child = spawn('java', [...OPTIONS, '-cp', classpath(directory), mainClass, ...args]);
    this.#closed = new Promise((resolve) => this.#child.on('close', resolve));
    this.#replies = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
    const note = (text) => (this.#log = `${this.#log}${text}`.slice(-LOG_TAIL_CHARS));
    this.#child.stderr.on('data', note);
    this.#child.stdin.on('error', note);
    this.#child.on('error', note);
  }

  async call(...words) {
    this.#child.stdin.write(`${words.join('\t')}\n`);
    for (let line; !(line = await this.#replies.next()).done;) {
      // The JVM prints its own warnings to the same stream.
      if (line.value.startsWith('= ')) return JSON.parse(line.value.slice(2));
    }
    await this.#closed;
    throw new Error(`The JVM ended during ${words[0]}.\nIts last output:\n${this.#log}`);
  }

  async stop() {
    this.#child.stdin.end();
    await this.#closed;
  }

  async kill() {
    this.#child.kill('SIGKILL');
    await this.#closed;
  }
}
