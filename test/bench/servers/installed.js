/** The `missing` and `version` of a peer that is there if `readVersion` does not throw. */
export function installedAs(debianPackage, readVersion) {
  let version;
  return {
    missing() {
      try {
        version ??= readVersion();
        return undefined;
      } catch {
        return `it needs Debian's ${debianPackage} package`;
      }
    },
    version: () => version,
  };
}
