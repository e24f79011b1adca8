import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect } from 'chai';
import { projectOf } from '../../lib/runtime/project.js';
import { sandbox } from '../support/processes.js';

describe('the project of a process', () => {
  const { directory } = sandbox();
  let top;
  beforeEach(() => (top = directory()));

  /** An object is the content of a JSON file, and a string the target of a link. */
  function make(entries) {
    for (const [path, content] of Object.entries(entries)) {
      mkdirSync(dirname(join(top, path)), { recursive: true });
      if (typeof content === 'string') symlinkSync(join(top, content), join(top, path));
      else writeFileSync(join(top, path), JSON.stringify(content));
    }
  }

  const of = (script, cwd = '', env = {}) =>
    projectOf({ argv: ['node', ...(script ? [join(top, script)] : [])], cwd: () => join(top, cwd), env });
  const distinct = (...projects) => new Set(projects).size;

  for (const manifest of [{ name: 'app' }, { type: 'module' }, {}, undefined]) {
    it(`differs between two folders whose package.json is ${JSON.stringify(manifest) ?? 'missing'}`, () => {
      make({ 'blog/main.js': {}, 'shop/main.js': {}, 'blog/node_modules/x': {} });
      make({ 'shop/node_modules': 'blog/node_modules' });
      if (manifest) make({ 'blog/package.json': manifest, 'shop/package.json': manifest });
      expect(of('blog/main.js')).to.not.equal(of('shop/main.js'));
      expect(of('shop/main.js')).to.equal(of('shop/worker.js', 'blog'));
    });
  }

  it('is the same for every entry file, working directory and way to name the folder', () => {
    make({ 'shop/package.json': { name: 'shop' }, 'shop/dist/package.json': { type: 'module' } });
    make({ 'shop/bin/cron.js': {}, 'blog/package.json': {}, link: 'shop', 'bin/cron': 'shop/bin/cron.js' });
    const scripts = [
      'shop',
      'shop/main',
      'shop/bin/cron.js',
      'shop/dist/main.js',
      'link/main.js',
      'bin/cron',
    ];
    expect(distinct(...scripts.map((script) => of(script, 'blog')), of(undefined, 'shop/bin'))).to.equal(1);
  });

  it("is that of PM2's script in its wrappers, and a child's own although it inherits the variable", () => {
    make({ 'shop/package.json': {}, 'blog/package.json': {}, 'lib/node_modules/pm2/package.json': {} });
    const env = { pm_exec_path: join(top, 'shop/main.js') };
    for (const wrapper of ['ProcessContainer.js', 'ProcessContainerFork.js'])
      expect(of(`lib/node_modules/pm2/lib/${wrapper}`, 'blog', env)).to.equal(of('shop/main.js'));
    expect(of('blog/main.js', 'shop', env)).to.equal(of('blog/main.js'));
  });

  it('is the one that a tool is started in, or else the one that has installed it', () => {
    make({ 'shop/package.json': {}, 'blog/package.json': {}, 'clone/package.json': { name: 'quorate' } });
    make({
      'blog/node_modules/next/package.json': { name: 'next' },
      'shop/node_modules': 'blog/node_modules',
    });
    expect(of('blog/node_modules/next/start.js', 'shop')).to.equal(of('shop/main.js'));
    expect(of('shop/node_modules/next/start.js')).to.equal(of('shop/main.js'));
    expect(of('clone/dist/lib/cli/main.js', 'shop')).to.equal(of('shop/main.js'));
  });

  it('is its own for an installed application, wherever it is started', () => {
    make({ 'shop/package.json': {}, 'blog/package.json': {} });
    for (const name of ['chat', 'mail'])
      make({ [`lib/node_modules/${name}/package.json`]: { name, dependencies: { quorate: '*' } } });
    const chat = of('lib/node_modules/chat/cli.js', 'shop');
    expect(chat).to.equal(of('lib/node_modules/chat/cli.js', 'blog'));
    expect(chat).to.not.equal(of('lib/node_modules/mail/cli.js', 'shop'));
  });

  for (const [releases, inner] of [
    ['releases', '.'],
    ['builds', '.'],
    ['.', '.'],
    ['builds', 'packages/api'],
  ]) {
    it(`is the same for ${join(releases, 'N', inner)} in every release of one deployment`, () => {
      const folder = (site, release) => join(site, releases, release, inner);
      for (const site of ['shop', 'staging']) {
        for (const release of '12')
          make({ [`${folder(site, release)}/package.json`]: { name: 'shop', version: release } });
        make({ [`${site}/current`]: join(site, releases, '2') });
      }
      const scripts = [folder('shop', '1'), folder('shop', '2'), join('shop/current', inner)];
      expect(distinct(...scripts.map((script) => of(`${script}/main.js`)))).to.equal(1);
      expect(of(`${folder('staging', '2')}/main.js`)).to.not.equal(of(`${folder('shop', '2')}/main.js`));
    });
  }

  const INSTALLED = { dependencies: { quorate: '*' } };

  for (const manifest of [INSTALLED, undefined]) {
    it(`differs between neighbours that look like releases, with ${manifest ? 'no name' : 'no package.json'}`, () => {
      make({ 'code/current': 'code/blog' });
      for (const parent of ['releases', 'code']) {
        const file = manifest ? 'package.json' : 'main.js';
        make({ [`${parent}/blog/${file}`]: INSTALLED, [`${parent}/shop/${file}`]: INSTALLED });
        expect(of(`${parent}/blog/main.js`)).to.not.equal(of(`${parent}/shop/main.js`));
      }
    });
  }

  for (const manifest of [{ name: 'shop' }, INSTALLED]) {
    it(`is the same in dist/ if the build copies ${JSON.stringify(manifest)} there`, () => {
      make({ 'shop/package.json': manifest, 'shop/dist/package.json': manifest });
      expect(of('shop/dist/main.js')).to.equal(of('shop/scripts/cron.js'));
    });
  }

  it('is its own for a package inside another, with another name or with none and its own modules', () => {
    make({ 'package.json': INSTALLED, 'shop/package.json': INSTALLED, 'shop/node_modules/x': {} });
    make({ 'blog/package.json': { name: 'blog' }, 'blog/api/package.json': { name: 'api' } });
    expect(distinct(...['.', 'shop', 'blog', 'blog/api'].map((at) => of(`${at}/main.js`)))).to.equal(4);
  });

  describe('below the home folder', () => {
    const { env } = process;
    const variable = process.platform === 'win32' ? 'USERPROFILE' : 'HOME';
    const before = env[variable];
    beforeEach(() => (env[variable] = top));
    afterEach(() =>
      before === undefined ? Reflect.deleteProperty(env, variable) : (env[variable] = before),
    );

    for (const [manifest, projects] of [
      [INSTALLED, 1],
      [{ name: 'shop' }, 1],
      [{ dependencies: { other: '*' } }, 2],
    ]) {
      it(`is ${projects === 1 ? 'the' : 'not the'} package ${JSON.stringify(manifest)} there`, () => {
        make({ 'package.json': manifest });
        expect(distinct(of('web.js'), of('jobs/worker.js'))).to.equal(projects);
      });
    }
  });

  it('differs between packages of two names that lie beside a link called current', () => {
    make({ 'shop/package.json': { name: 'shop' }, 'blog/package.json': { name: 'blog' }, current: 'shop' });
    expect(of('shop/main.js')).to.not.equal(of('blog/main.js'));
  });
});
