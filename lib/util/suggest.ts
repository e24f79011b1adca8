import { distance } from 'fastest-levenshtein';

/** Case and separators are the commonest mistakes, so they cost nothing. */
const simplify = (name: string) => name.toLowerCase().replace(/[\s_.-]/g, '');

/** Shorter names turn up inside others by chance. */
const MIN_PART_LENGTH = 3;

/** The candidate that `name` most likely stands for, if any is near enough to be worth saying. */
export function suggest(name: string, candidates: Iterable<string>): string | undefined {
  const written = simplify(name);
  const ranked = [...candidates]
    .map((candidate) => ({ candidate, simple: simplify(candidate) }))
    .map((each) => ({ ...each, edits: distance(written, each.simple) }))
    .sort((a, b) => a.edits - b.edits);

  // Two edits cover one pair of swapped letters.
  const maxEdits = Math.min(written.length - 1, Math.max(2, written.length / 3));
  const nearest =
    ranked.find(({ edits }) => edits <= maxEdits) ??
    ranked.find(({ simple }) => isPart(written, simple) || isPart(simple, written));
  return nearest?.candidate;
}

const isPart = (part: string, whole: string) => part.length >= MIN_PART_LENGTH && whole.includes(part);
