/*
 * Loaded on first use, since most members never need it. A codec is synchronous, so this file is CommonJS, for the sake
 * of `require`. This entry point of cbor-x generates no code, and loads no native addon.
 */

export = {
  load: () => require('cbor-x/index-no-eval') as typeof import('cbor-x'),
};
