import { XMLParser, XMLValidator } from 'fast-xml-parser';
import { DataError, messageOf } from '../../support/errors.js';
import { enclosingBox } from './object-list.js';
import { cleanName, declaredSize, type NamedObject, type PixelLabels } from './pixel-labels.js';
import { faultAt, type Place, quote, type Report } from './report.js';
import { parseNumber } from './text.js';

type Node = Record<string | symbol, unknown>;

const CORNERS = ['xmin', 'ymin', 'xmax', 'ymax'];

const children = (node: unknown, tag: string): unknown[] => [(node as Node | undefined)?.[tag] ?? []].flat();

function textOf(node: unknown, tag: string): string | undefined {
  const found = children(node, tag);
  if (found.length > 1) throw new DataError(`<${tag}> is given twice`);
  return typeof found[0] === 'string' && found[0] !== '' ? found[0] : undefined;
}

function readObject(node: unknown, place: Place, report: Report): NamedObject {
  const name = textOf(node, 'name');
  const boxes = children(node, 'bndbox');
  if (!name || boxes.length !== 1) throw new DataError('an <object> must have a <name> and one <bndbox>');
  const corners = CORNERS.map((tag) => {
    const text = textOf(boxes[0], tag) ?? '';
    if (/^[1-9]\d{0,2},\d{3}$/.test(text))
      throw new DataError(`the comma in <${tag}> ${text} may mark thousands or decimals`);
    const value = parseNumber(text);
    if (value === undefined) throw new DataError(`<${tag}> must be a number, but is ${quote(text)}`);
    return value;
  });
  const box = enclosingBox(corners);
  if (String(box) !== String(corners)) report.warn(place, 'a minimum was above its maximum, so the two were swapped');
  const difficult = /^(1|true)$/i.test(textOf(node, 'difficult') ?? '');
  return { place, name: cleanName(name), box, ...(difficult && { difficult }) };
}

/** Gives the line of each of a rising series of positions. */
function lineCounter(text: string): (position: number) => number {
  let [line, counted] = [1, 0];
  return (position) => {
    for (; counted < position; counted++) if (text[counted] === '\n') line++;
    return line;
  };
}

function parseXml(xml: string, file: string): Node {
  // Entities could name other files or multiply in memory, and no labelling tool declares any.
  if (/<!ENTITY/i.test(xml)) throw faultAt(file, 'it declares XML entities, which are not read');
  const verdict = XMLValidator.validate(xml.trimStart());
  if (verdict !== true) {
    const line = verdict.err.line + lineCounter(xml)(xml.length - xml.trimStart().length) - 1;
    throw faultAt({ file, line }, `it is not well-formed XML (${verdict.err.msg.replace(/\s+/g, ' ').slice(0, 200)})`);
  }
  try {
    // Values stay text, so that classes called `010` or `true` keep their names.
    const options = { parseTagValue: false, htmlEntities: true, captureMetaData: true, removeNSPrefix: true };
    return new XMLParser({ ...options, transformTagName: (tag) => tag.toLowerCase() }).parse(xml);
  } catch (cause) {
    throw faultAt(file, `it cannot be read as XML (${messageOf(cause)})`, cause);
  }
}

/** Reads one Pascal VOC file. It gives undefined for XML of another kind. */
export function parseVocXml(text: string, file: string, report: Report): PixelLabels | undefined {
  const xml = text.replace(/\r\n?/g, '\n');
  const roots = children(parseXml(xml, file), 'annotation');
  if (roots.length === 0) return undefined;
  if (roots.length > 1) throw faultAt(file, 'it has more than one <annotation>');
  const [root] = roots;

  const lineAt = lineCounter(xml);
  const objects = children(root, 'object').flatMap((node) => {
    const position = (node as Record<symbol, { startIndex: number } | undefined>)[
      XMLParser.getMetaDataSymbol() as symbol
    ];
    const place = { file, line: position && lineAt(position.startIndex) };
    try {
      return readObject(node, place, report);
    } catch (error) {
      report.fault(place, messageOf(error));
      return [];
    }
  });
  const [size] = children(root, 'size');
  const [width, height] = ['width', 'height'].map((tag) => parseNumber(String(children(size, tag)[0])));
  return {
    place: { file },
    fileName: children(root, 'filename').find((name) => typeof name === 'string'),
    size: declaredSize(width, height),
    objects,
  };
}
