// Values in Python's notation, which the consumers of official exports read with `ast.literal_eval`.

export const pythonBoolean = (value: boolean): string => (value ? 'True' : 'False');

/** Control characters and lone surrogates are escaped, as well as the quote and the backslash. */
function pythonString(text: string): string {
  const escaped = text
    .replace(/['\\]/g, '\\$&')
    .replace(/[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]/gu, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);
  return `'${escaped}'`;
}

/** Such as `{0: 'person', 1: 'bicycle'}`. */
export const pythonNames = (classes: readonly string[]): string =>
  `{${classes.map((name, id) => `${id}: ${pythonString(name)}`).join(', ')}}`;
