/** A way to call a member, through `program`. If its process dies during a call, the outcome is unknown. */
export const endpoint = (name, program, extra = {}) => ({
  name,
  async call(request) {
    if (!program.remote) return { outcome: 'refused', code: 'DOWN' };
    const result = await program.remote
      .call('perform', { ...request, ...extra })
      .catch(() => ({ outcome: 'unknown', code: 'KILLED' }));
    if (result.outcome === 'unexpected')
      throw new Error(
        `${JSON.stringify(request)} at ${name} ended in a way that no fault explains: ${result.error}`,
      );
    return result;
  },
});
