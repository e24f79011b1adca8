import { expect } from 'chai';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { installQuorate } from '../support/project.js';
import { eventually, ROOT, sandbox } from '../support/processes.js';

// The three machines are three loopback addresses.
const page = readFileSync(join(ROOT, 'docs/tutorial.md'), 'utf8').replaceAll('10.0.0.', '127.0.78.');
const blocks = [...page.matchAll(/^```(js|diff|console)\n(.*?)\n```$/gms)];

/** The lines that a listing may leave out. The others must come in the page's order, with none between. */
const OPTIONAL = /^Members: |sends the reports$/;

/** A diff that removes nothing adds to the end. */
function patch(code, diff) {
  const [removed, added] = ['-', '+'].map((sign) =>
    diff
      .split('\n')
      .filter((line) => line.startsWith(sign))
      .map((line) => line.slice(1))
      .join('\n'),
  );
  if (!removed) return `${code}\n${added}`;
  expect(code.split(removed), `the places of ${removed}`).to.have.length(2);
  return code.replace(removed, () => added);
}

/** Hides what the page says may differ: who leads, the ports, and the term, index and lag. */
const comparable = (text) =>
  text
    .trim()
    .replace(/ +/g, ' ')
    .replace(/:\d+ (leader|follower) yes [ABC] \d+ \d+ \d+/g, ' yes');

describe('the tutorial', () => {
  const { start, directory } = sandbox();

  it('prints what the page shows, from one process to three machines', async () => {
    const project = installQuorate(directory());
    const members = new Map();
    let code;

    function shell(command, cwd) {
      writeFileSync(join(cwd, 'shop.mjs'), code);
      return start('bash', ['-c', command], { cwd, env: { npm_config_offline: 'true' } });
    }

    function newMachine() {
      const folder = installQuorate(directory());
      cpSync(join(project, 'secret'), join(folder, 'secret'));
      return folder;
    }

    const linesOf = ({ output }) => output.stdout.split('\n').slice(0, -1);

    /** Waits until the member has printed `line`. Views and the election may overtake other lines. */
    async function expectLine(member, line) {
      const unseen = () => [...linesOf(member).entries()].filter(([index]) => !member.seen.has(index));
      const [index] = await eventually(() => {
        const found = unseen().find(([, text]) =>
          OPTIONAL.test(line) ? text === line : !OPTIONAL.test(text),
        );
        expect(found?.[1], member.output.stdout + member.output.stderr).to.equal(line);
        return found;
      }, 20_000);
      member.seen.add(index);
    }

    async function play(terminal, lines) {
      for (const [place, line] of lines.entries()) {
        const member = members.get(terminal);
        if (/^\$ .*node shop\.mjs/.test(line)) {
          await member?.ended;
          const cwd = terminal.startsWith('Machine') ? newMachine() : project;
          members.set(terminal, { ...shell(line.slice(2), cwd), seen: new Set() });
        } else if (line.startsWith('$ ')) {
          const { stdout, stderr } = await shell(line.slice(2), project).ended;
          expect(comparable(stdout + stderr), line).to.equal(comparable(lines.slice(place + 1).join('\n')));
          return;
        } else if (line === '^C') {
          member.child.kill('SIGINT');
          expect((await member.ended).code, member.output.stderr).to.equal(0);
        } else if (line.startsWith('> ')) member.child.stdin.write(`${line.slice(2)}\n`);
        else await expectLine(member, line);
      }
    }

    for (const [, kind, text] of blocks) {
      if (kind === 'js') code = text;
      else if (kind === 'diff') code = patch(code, text);
      else {
        for (const listing of text.split(/^# /m).slice(1)) {
          const [terminal, ...lines] = listing.trim().split('\n');
          await play(terminal, lines);
        }
        const reporting = [...members.values()].filter(
          ({ output }) => output.code === undefined && output.stdout.includes('sends the reports'),
        );
        expect(reporting.length, 'living members that send the reports').to.be.at.most(1);
      }
    }
    expect([...members.keys()]).to.include('Machine 3');
  });
});
