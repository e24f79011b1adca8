/*
 * Croner, loaded by the first schedule, since most members have none. A constructor cannot wait for `import()`. So this
 * file is CommonJS, for the sake of `require`.
 */

export = () => require('croner') as typeof import('croner');
