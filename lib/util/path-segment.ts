/** Escapes a name so that it is a single path segment, and never `.` or `..`. */
export const asPathSegment = (name: string): string => encodeURIComponent(name).replace(/^\./, '%2E');
