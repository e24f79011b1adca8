import {
  errorAt,
  EXTENDS_KEY,
  type Entry,
  type Setting,
  type StackDescription,
} from './model/description.js';
import { refuseIfUnsupported } from './jgroups/names.js';
import { didYouMean, quote } from './model/wording.js';
import parsers from './parsers.cjs';

const ROOT = 'config';

const withoutPrefix = (name: string) => name.slice(name.indexOf(':') + 1);

/** Namespace declarations and the likes of `xsi:schemaLocation` are for editors. */
const isMarkup = (attribute: string) => attribute === 'xmlns' || /^(xmlns|xml|xsi):/.test(attribute);

/** An unclosed one runs to the end, so that the text is not scanned again for each. */
const COMMENT = '<!--(?:(?!-->)[^])*(?:-->|$)';
const IN_TAG = `"[^"<]*"|'[^'<]*'|${COMMENT}`;
const TAG_OR_COMMENT = new RegExp(`${COMMENT}|<\\w(?:${IN_TAG}|[^<>"'])*>`, 'g');

/**
 * JGroups' own files for JDBC_PING2 have comments among a tag's attributes, and a database's URL is often written with
 * a bare `&`. XML allows neither. Every line keeps its number.
 */
function withStrictTags(text: string): string {
  const mend = (part: string): string =>
    part.startsWith('<') ? part.replace(/.+/g, ' ') : part.replace(/&(?=[\w.-]+=)/g, '&amp;');
  return text.replace(TAG_OR_COMMENT, (tag) =>
    tag.startsWith('<!') ? tag : tag.replace(new RegExp(IN_TAG, 'g'), mend),
  );
}

export interface XmlOptions {
  /** An included file may be one layer, with no `<config>` around it. */
  readonly rootMayBeLayer: boolean;
}

export function describeXml(text: string, file: string, { rootMayBeLayer }: XmlOptions): StackDescription {
  const { SaxesParser } = parsers.saxes();
  // `position: false` only keeps the position out of the parser's messages; lines are still counted.
  const parser = new SaxesParser({ position: false, xmlns: false });
  const refuse = (message: string, place = `${file}:${parser.line}`) => errorAt(place, 'BAD_STACK', message);

  const entries: Entry[] = [];
  const ancestors: string[] = [];
  let tagPlace = file;
  let settings: Setting[] = [];
  let base: Setting | undefined;

  parser.on('error', (error) => {
    throw refuse(
      `This is not well-formed XML: ${error.message.replace(/\.?$/, '.')}${cureFor(error.message)}`,
    );
  });
  parser.on('doctype', (doctype) => {
    if (!doctype.includes('<!ENTITY')) return;
    throw refuse('Custom entities are not allowed. Use a ${name:default} placeholder instead.');
  });
  parser.on('opentagstart', () => {
    // The parser has read one character past the name, and that may have been a line break.
    tagPlace = `${file}:${parser.column === 0 ? parser.line - 1 : parser.line}`;
    settings = [];
  });
  parser.on('attribute', ({ name, value }) => {
    if (!isMarkup(name)) settings.push({ name, value, place: `${file}:${parser.line}` });
  });
  parser.on('opentag', (tag) => {
    const name = withoutPrefix(tag.name);
    if (rootMayBeLayer && ancestors.length === 0 && name !== ROOT) ancestors.push(ROOT);
    const [root, layer] = ancestors;
    if (layer !== undefined) {
      // FORK and RELAY2 do hold elements in JGroups, and their own refusal says more.
      refuseIfUnsupported(layer, entries.at(-1)?.place ?? tagPlace);
      const cure = `End it as <${layer} ... />, and give its options as attributes.`;
      throw refuse(`<${name}> is inside <${layer}>, but a layer holds no elements. ${cure}`, tagPlace);
    }
    if (root !== undefined) entries.push({ name, place: tagPlace, settings });
    else checkRoot(name);
    ancestors.push(name);
  });
  parser.on('closetag', () => ancestors.pop());
  parser.on('text', refuseText);
  parser.on('cdata', refuseText);

  function checkRoot(name: string): void {
    if (name === 'infinispan') {
      const cure = `Copy the layers of its <stack> into <${ROOT} ${EXTENDS_KEY}="tcp">. Or open a ready stack, with the URL of JDBC_PING as the property discovery.`;
      throw refuse(
        `This file configures Infinispan, whose stacks build on files in its jar. ${cure}`,
        tagPlace,
      );
    }
    if (name !== ROOT) {
      throw refuse(`The root element is <${name}>. Put the layers inside <${ROOT}>, bottom first.`, tagPlace);
    }
    base = settings.find((setting) => setting.name === EXTENDS_KEY);
    // JGroups 4 writes its release into `version`.
    const stray = settings.find(
      (setting) => setting !== base && setting.name !== 'version' && !setting.name.includes(':'),
    );
    if (stray)
      throw refuse(
        `<${ROOT}> takes no options.${didYouMean(stray.name, [EXTENDS_KEY])} Move ${quote(stray.name)} to its layer.`,
        stray.place,
      );
  }

  function refuseText(content: string): void {
    if (content.trim() === '') return;
    // The parser stands at the end of the text; the reader wants its beginning.
    const line = parser.line - (content.trimStart().split('\n').length - 1);
    const cure = 'Give options as attributes, and put remarks inside <!-- -->.';
    // It is not shown: after a tag that ends too early, it is the remaining attributes, secrets included.
    throw refuse(`The text on this line does not belong in a stack. ${cure}`, `${file}:${line}`);
  }

  parser.write(withStrictTags(text)).close();
  return { place: file, base, entries };
}

function cureFor(complaint: string): string {
  if (complaint.includes('entity')) return ' Write & as &amp;. Custom entities are not allowed.';
  if (complaint.includes('comment')) return ' A comment cannot hold "--" or another comment.';
  if (complaint.includes('attribute name')) return ' End the tag before another begins.';
  if (complaint.includes('unquoted')) return ' Put the value in straight quotes.';
  if (complaint.includes('duplicate attribute')) return ' Keep one of them.';
  return '';
}
