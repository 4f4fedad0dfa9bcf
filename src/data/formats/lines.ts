/** The lines that are not blank, trimmed, with their numbers from 1. */
export function numberedLines(text: string): { number: number; text: string }[] {
  return text
    .split(/\r\n|\r|\n/)
    .map((line, index) => ({ number: index + 1, text: line.trim() }))
    .filter((line) => line.text !== '');
}
