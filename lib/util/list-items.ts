/** The items of a list with commas. An array's items are split too, since one of them may be a placeholder that stands for a list. */
export function listItems(value: string | readonly string[]): string[] {
  const all = [value].flat().flatMap((text) => text.split(','));
  return all.map((item) => item.trim()).filter((item) => item !== '');
}
