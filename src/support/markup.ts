export type Attributes = Record<string, string | number | undefined>;

export function escape(value: string | number): string {
  if (typeof value === 'number') return String(Math.round(value * 100) / 100);
  // XML has no way to write control characters or half a surrogate pair.
  return value.replace(/[\p{Cc}\p{Cs}\ufffe\uffff]/gu, ' ').replace(/[&<>"']/g, (sign) => `&#${sign.charCodeAt(0)};`);
}

/** An element around markup that is already safe. Children may come in lists, of any length. */
export function element(tag: string, attributes: Attributes, ...children: (string | readonly string[])[]): string {
  const written = Object.entries(attributes).map(([key, value]) =>
    value === undefined ? '' : ` ${key}="${escape(value)}"`,
  );
  return `<${tag}${written.join('')}>${children.flat().join('')}</${tag}>`;
}
