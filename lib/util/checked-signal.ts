/** In Node 26, `AbortSignal.any` does not read `aborted`, but the field behind it. */
function checkBeforeState(signal: AbortSignal, check: () => void): void {
  const field = Object.getOwnPropertySymbols(signal).find(({ description }) => description === 'kAborted');
  if (!field) return;
  let state: unknown = Reflect.get(signal, field);
  Object.defineProperty(signal, field, {
    get() {
      check();
      return state;
    },
    set: (value: unknown) => (state = value),
  });
}

/**
 * Makes every read of the signal run `check` first, which may abort it. After a pause, the application's timers
 * may run before ours, so a timer alone would abort it too late. It stays the same real AbortSignal.
 */
export function checkedOnRead(signal: AbortSignal, check: () => void): AbortSignal {
  const read = (property: 'aborted' | 'reason') => (): unknown => {
    check();
    return Reflect.get(AbortSignal.prototype, property, signal);
  };
  checkBeforeState(signal, check);
  return Object.defineProperties(signal, {
    aborted: { get: read('aborted'), configurable: true },
    reason: { get: read('reason'), configurable: true },
    throwIfAborted: {
      value(): void {
        if (signal.aborted) throw signal.reason;
      },
      configurable: true,
      writable: true,
    },
  });
}
