import { type Attributes, element, escape, widthInEms } from '../../support/text.js';

export const FONT_SIZE = 12;
export const INK = '#222';

/** `y` is the middle of the line. */
export function text(content: string, x: number, y: number, attributes: Attributes = {}): string {
  return element('text', { x, y, dy: '0.35em', ...attributes }, escape(content));
}

export const title = (content: string, left: number): string =>
  text(content, left, 20, { 'font-size': 14, 'font-weight': 'bold' });

export const textWidth = (content: string): number => FONT_SIZE * widthInEms(content);

export function svgDocument(description: string, width: number, height: number, children: string[]): string {
  return element(
    'svg',
    {
      xmlns: 'http://www.w3.org/2000/svg',
      width,
      height,
      viewBox: `0 0 ${escape(width)} ${escape(height)}`,
      role: 'img',
      'font-family': 'Helvetica, Arial, sans-serif',
      'font-size': FONT_SIZE,
      fill: INK,
    },
    element('title', {}, escape(description)),
    element('rect', { width, height, fill: '#fff' }),
    children,
  );
}
