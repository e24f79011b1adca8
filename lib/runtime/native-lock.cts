/*
 * This file is CommonJS for the sake of `require`. A static import would stop every program on a system that lacks the
 * addon, even one with no data directory. `import()` would wait for libuv's pool, which the application may have filled.
 */

interface Addon {
  /** Takes the exclusive lock of an open file. False if another holds it. */
  tryLock(descriptor: number): boolean;
}

function loadAddon(): Addon {
  try {
    // Under a loader such as tsx, the plain `require` gives the package a URL for its path, and it then finds no addon.
    return module.require('fs-native-extensions') as Addon;
  } catch (cause) {
    // A lack of descriptors is no fault of the addon's.
    if (['EMFILE', 'ENFILE'].includes((cause as NodeJS.ErrnoException).code ?? '')) throw cause;
    throw new Error(
      `its lock needs the native addon fs-native-extensions, which does not load (${String(cause)}). ` +
        'If this program is a bundle, mark that package as external and install it beside the bundle',
      { cause },
    );
  }
}

export = loadAddon;
