export const WAIT = { timeout: 3000 };

/** Sorts the end of a call. `refusals` are the codes that promise that it had no effect. */
export async function outcomeOf(call, refusals) {
  try {
    return { outcome: 'ok', ...(await call()) };
  } catch ({ code, stack }) {
    if (code === 'OUTCOME_UNKNOWN') return { outcome: 'unknown', code };
    return refusals.includes(code) ? { outcome: 'refused', code } : { outcome: 'unexpected', error: stack };
  }
}
