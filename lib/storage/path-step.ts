/** A name may hold anything, and must stay one step of a path. */
export const asPathStep = (name: string): string => encodeURIComponent(name).replace(/^\./, '%2E');
