/** Escapes a name so that it is a single path segment, and never `.` or `..`. */
export const asPathStep = (name: string): string => encodeURIComponent(name).replace(/^\./, '%2E');
