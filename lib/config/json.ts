import type { printParseErrorCode } from 'jsonc-parser';
import { errorAt, type StackDescription } from './model/description.js';
import { describeObject, type Path } from './object.js';
import parsers from './parsers.cjs';
import { quote } from './model/wording.js';

const DIALECT = { allowTrailingComma: true, disallowComments: false };

/** The parser recurses, and would run out of call stack on a file of brackets. */
export const MAX_DEPTH = 32;

export function describeJson(text: string, file: string): StackDescription {
  const { getNodeValue, parseTree } = parsers.jsonc();
  const lines = checkAndLocate(text, file);
  // Objects made from the tree have no prototype, so `__proto__` is a key like any other.
  const tree = parseTree(text, undefined, DIALECT);
  return describeObject(tree && getNodeValue(tree), (path) => {
    const line = path.length === 0 ? undefined : lines.get(JSON.stringify(path));
    return line === undefined ? file : `${file}:${line}`;
  });
}

/** Refuses bad syntax and repeated keys. Returns the line of every key and item, by its path. */
function checkAndLocate(text: string, file: string): Map<string, number> {
  const { printParseErrorCode, visit } = parsers.jsonc();
  const lines = new Map<string, number>();
  const refuse = (lineIndex: number, message: string) =>
    errorAt(`${file}:${lineIndex + 1}`, 'BAD_STACK', message);

  function locateValue(lineIndex: number, path: Path): void {
    if (path.length > MAX_DEPTH)
      throw refuse(lineIndex, `Values nest more than ${MAX_DEPTH} deep. A stack needs 4.`);
    if (typeof path.at(-1) === 'number') lines.set(JSON.stringify(path), lineIndex + 1);
  }

  visit(
    text,
    {
      onObjectBegin: (_offset, _length, lineIndex, _column, path) => locateValue(lineIndex, path()),
      onArrayBegin: (_offset, _length, lineIndex, _column, path) => locateValue(lineIndex, path()),
      onLiteralValue: (_value, _offset, _length, lineIndex, _column, path) => locateValue(lineIndex, path()),
      onObjectProperty(key, _offset, _length, lineIndex, _column, parent) {
        const path = JSON.stringify([...parent(), key]);
        const first = lines.get(path);
        if (first !== undefined) {
          throw refuse(
            lineIndex,
            `The key ${quote(key)} is already given on line ${first}. Keep one of them.`,
          );
        }
        lines.set(path, lineIndex + 1);
      },
      onError(code, offset, length, lineIndex, column) {
        throw refuse(
          lineIndex,
          syntaxMessage(printParseErrorCode(code), text.slice(offset, offset + length), column),
        );
      },
    },
    DIALECT,
  );
  return lines;
}

const CURES: Readonly<Partial<Record<ReturnType<typeof printParseErrorCode>, string>>> = {
  InvalidSymbol: ' Put keys and text in straight double quotes, and write true and false in lower case.',
  InvalidEscapeCharacter: ' Write a backslash as \\\\.',
  InvalidUnicode: ' Write a backslash as \\\\.',
};

/** The token itself may be a secret, or a part of one. */
function kindOf(token: string): string {
  if (/^[{}[\]:,]$/.test(token)) return quote(token);
  if (token.startsWith('"')) return 'text in double quotes';
  if (token.startsWith("'")) return 'text in single quotes';
  if (/^\/[/*]/.test(token)) return 'a comment';
  return /^-?\d/.test(token) ? 'a number' : 'a bare word';
}

function syntaxMessage(code: keyof typeof CURES, token: string, columnIndex: number): string {
  const complaint = code.replace(/(?<=[a-z])(?=[A-Z])/g, ' ').toLowerCase();
  const where = token === '' ? 'the end of the file' : `column ${columnIndex + 1} (${kindOf(token)})`;
  return `This is not well-formed JSON: ${complaint} at ${where}.${CURES[code] ?? ''}`;
}
