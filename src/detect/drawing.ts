import type { Size } from '../boxes/box.js';
import { classColour } from '../data/image.js';
import { clamp } from '../support/numbers.js';
import { option, type OptionsOf, readSome, type SettingsOf } from '../support/options.js';
import { element, escape, printable, shorten, widthInEms } from '../support/text.js';
import type { Detection } from './detector.js';

export const drawOptions = {
  labels: option.boolean().default(true).help("Writes each box's class and score above it."),
  fontSize: option
    .nonNegative()
    .optional()
    .help("In the drawing's pixels. Lines are an eighth of it. Unset, it suits the drawing and the boxes."),
};

/**
 * How detections are drawn.
 * @interface
 */
export type DrawOptions = OptionsOf<typeof drawOptions>;

type DrawSettings = SettingsOf<typeof drawOptions>;

interface Rectangle extends Size {
  x: number;
  y: number;
}

interface Mark {
  colour: string;
  outline: Rectangle;
  tag?: Rectangle & { text: string };
}

const MAX_LABEL_EMS = 16;

/** What to draw, the best box last so that it lies on top. */
function layOut(
  detections: readonly Detection[],
  size: Size,
  scale: number,
  settings: DrawSettings,
): { fontSize: number; marks: Mark[] } {
  const widths = detections.map(({ box }) => scale * (box[2] - box[0])).sort((a, b) => a - b);
  const suiting = Math.min(Math.max(size.width, size.height) / 45, (widths[widths.length >> 1] ?? 0) / 6);
  const { labels, fontSize = Math.max(11, Math.round(suiting)) } = settings;
  const marks = detections
    .toSorted((a, b) => a.score - b.score)
    .map(({ box, classId, label, score }): Mark => {
      const [x, y, right, bottom] = box.map((edge) => edge * scale);
      const text = `${shorten(printable(label), MAX_LABEL_EMS)} ${score.toFixed(2)}`;
      const [width, height] = [(widthInEms(text) + 0.5) * fontSize, 1.4 * fontSize];
      const tag = { text, width, height, x: clamp(x, 0, Math.max(0, size.width - width)), y: Math.max(0, y - height) };
      return {
        colour: `rgb(${classColour(classId)})`,
        outline: { x, y, width: right - x, height: bottom - y },
        tag: labels ? tag : undefined,
      };
    });
  return { fontSize, marks };
}

/** Draws boxes and labels. `scale` is the canvas's pixels for each of the picture's. */
export function drawDetections(
  context: CanvasRenderingContext2D | OffscreenCanvasRenderingContext2D,
  detections: readonly Detection[],
  { scale = 1, ...options }: DrawOptions & { scale?: number } = {},
): void {
  const { fontSize, marks } = layOut(
    detections,
    context.canvas,
    scale,
    readSome<DrawSettings>('drawDetections', options, drawOptions),
  );
  context.save();
  Object.assign(context, {
    font: `${fontSize}px sans-serif`,
    lineWidth: fontSize / 8,
    textAlign: 'left',
    textBaseline: 'alphabetic',
  });
  for (const { colour, outline, tag } of marks) {
    context.strokeStyle = context.fillStyle = colour;
    context.strokeRect(outline.x, outline.y, outline.width, outline.height);
    if (!tag) continue;
    context.fillRect(tag.x, tag.y, tag.width, tag.height);
    context.fillStyle = 'black';
    context.fillText(tag.text, tag.x + fontSize / 4, tag.y + 1.05 * fontSize);
  }
  context.restore();
}

/** The same drawing as a transparent SVG of the picture's size. */
export function detectionsToSvg(
  detections: readonly Detection[],
  { width, height }: Size,
  options: DrawOptions = {},
): string {
  const { fontSize, marks } = layOut(
    detections,
    { width, height },
    1,
    readSome<DrawSettings>('writeImage', options, drawOptions),
  );
  const drawTag = ({ text, ...area }: NonNullable<Mark['tag']>, fill: string): string =>
    element('rect', { ...area, fill }) +
    element('text', { x: area.x + fontSize / 4, y: area.y + 1.05 * fontSize }, escape(text));
  const shapes = marks.map(
    ({ colour, outline, tag }) =>
      element('rect', { ...outline, fill: 'none', stroke: colour, 'stroke-width': fontSize / 8 }) +
      (tag ? drawTag(tag, colour) : ''),
  );
  return element(
    'svg',
    { xmlns: 'http://www.w3.org/2000/svg', width, height, 'font-family': 'sans-serif', 'font-size': fontSize },
    shapes.join(''),
  );
}
