import { appendFileSync, closeSync, openSync, readSync, fstatSync } from 'node:fs';
import { join } from 'node:path';

const ERROR_LEVEL = 50;

/** A program on one host, through all its restarts. */
class Program {
  remote;
  isPaused = false;
  #bytesRead = 0;

  constructor(scope, directory, { name, host, launch }) {
    Object.assign(this, { scope, name, host, launch });
    this.dataDir = join(directory, name);
    this.logFile = join(directory, `${name}.log`);
    appendFileSync(this.logFile, '');
  }

  start() {
    this.scope.check();
    const log = openSync(this.logFile, 'a');
    // Detached, so that a Ctrl-C reaches only the run, which then ends it.
    const remote = this.launch(this, { stdio: ['ignore', log, log, 'ipc'], detached: true });
    closeSync(log);
    this.remote = remote;
    remote.exited.then(() => {
      if (this.remote === remote) this.scope.fail(new Error(`${this.name} stopped by itself.`));
    });
  }

  async kill() {
    const { remote } = this;
    this.remote = undefined;
    await remote.kill();
  }

  setPaused(isPaused) {
    this.isPaused = isPaused;
    process.kill(this.remote.pid, isPaused ? 'SIGSTOP' : 'SIGCONT');
  }

  newLines() {
    const log = openSync(this.logFile);
    const bytes = Buffer.alloc(fstatSync(log).size - this.#bytesRead);
    readSync(log, bytes, { position: this.#bytesRead });
    closeSync(log);
    this.#bytesRead += bytes.lastIndexOf('\n') + 1;
    return bytes.toString().split('\n').slice(0, -1);
  }
}

/** The processes of a run, and what their logs tell. The logs are alike for all targets, and outlast a kill. */
export class Cluster {
  members = [];
  installs = 0;
  #programs = [];
  #leadersByTerm = new Map();

  constructor(scope, directory) {
    Object.assign(this, { scope, directory });
    scope.watch(this.#followLogs());
  }

  /** One that no fault is aimed at. */
  addProgram(description) {
    this.#programs.push(new Program(this.scope, this.directory, description));
    return this.#programs.at(-1);
  }

  addMember(description) {
    this.members.push(this.addProgram(description));
  }

  /** The latest that any member has known. */
  get leader() {
    this.readLogs();
    const name = this.#leadersByTerm.get(Math.max(...this.#leadersByTerm.keys()));
    return this.members.find((member) => member.name === name);
  }

  get leaderChanges() {
    return Math.max(0, this.#leadersByTerm.size - 1);
  }

  readLogs() {
    for (const program of this.#programs) {
      for (const line of program.newLines()) {
        // Anything but JSON is a crash, or a warning of Node's.
        const { level, msg, leader, term } = line.startsWith('{') ? JSON.parse(line) : { level: ERROR_LEVEL };
        if (level >= ERROR_LEVEL) throw new Error(`${program.name} logged an error: ${line}`);
        if (msg === 'Leader changed' && leader) this.#leadersByTerm.set(term, leader);
        if (msg === "Installed the leader's snapshot") this.installs++;
      }
    }
  }

  async #followLogs() {
    for (;;) {
      await this.scope.sleep(1000);
      this.readLogs();
    }
  }
}
