/** Control characters in a user's text would drive a terminal or break a line. */
export const printable = (text: string): string => text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, ' ');
