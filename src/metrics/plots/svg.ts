type Attributes = Record<string, string | number | undefined>;

export const FONT_SIZE = 12;
export const INK = '#222';

export function escape(value: string | number): string {
  if (typeof value === 'number') return String(Math.round(value * 100) / 100);
  // XML has no way to write control characters or half a surrogate pair.
  return value.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, ' ').replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

/** An element around markup that is already safe. */
export function element(tag: string, attributes: Attributes, ...children: string[]): string {
  const written = Object.entries(attributes).map(([key, value]) =>
    value === undefined ? '' : ` ${key}="${escape(value)}"`,
  );
  return `<${tag}${written.join('')}>${children.join('')}</${tag}>`;
}

/** `y` is the middle of the line. */
export function text(content: string, x: number, y: number, attributes: Attributes = {}): string {
  return element('text', { x, y, dy: '0.35em', ...attributes }, escape(content));
}

export const title = (content: string, left: number): string =>
  text(content, left, 20, { 'font-size': 14, 'font-weight': 'bold' });

/** An estimate that errs on the wide side, since there is no DOM to measure with. */
export function textWidth(content: string): number {
  let ems = 0;
  for (const sign of content) {
    if (/\p{M}/u.test(sign)) continue;
    ems += /[\u2e80-\u{10ffff}MW@%mw]/u.test(sign)
      ? 1
      : /[iljtfr .,:;'()]/.test(sign)
        ? 0.38
        : /\p{Lu}/u.test(sign)
          ? 0.76
          : 0.64;
  }
  return ems * FONT_SIZE;
}

/** Cuts out the middle of a long name, because similar names tend to differ at one end. */
export function shorten(name: string, maxWidth: number): string {
  if (textWidth(name) <= maxWidth) return name;
  const signs = Array.from(new Intl.Segmenter().segment(name), ({ segment }) => segment);
  const ends = (count: number): string => `${signs.slice(0, count).join('')}…${signs.slice(-count).join('')}`;
  let count = 1;
  while (textWidth(ends(count + 1)) <= maxWidth) count++;
  return ends(count);
}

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
    ...children,
  );
}
