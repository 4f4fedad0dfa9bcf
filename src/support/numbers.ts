export const clamp = (value: number, min: number, max: number): number => Math.min(Math.max(value, min), max);

export const sigmoid = (logit: number): number => 1 / (1 + Math.exp(-logit));

export const range = (count: number): number[] => Array.from({ length: count }, (_, index) => index);

export const sum = (values: readonly number[]): number => values.reduce((total, value) => total + value, 0);

export const product = (values: readonly number[]): number => values.reduce((total, value) => total * value, 1);

/** 0 for an empty list. */
export const mean = (values: readonly number[]): number => sum(values) / Math.max(1, values.length);

// `Math.max(...values)` and its like overflow the stack on a long list. These do not.

/** -Infinity for an empty list. */
export function largest(values: Iterable<number>): number {
  let most = -Infinity;
  for (const value of values) most = Math.max(most, value);
  return most;
}

/** Infinity for an empty list. */
export function smallest(values: Iterable<number>): number {
  let least = Infinity;
  for (const value of values) least = Math.min(least, value);
  return least;
}

/** The sample variance, which needs two values. */
export function variance(values: readonly number[]): number {
  const centre = mean(values);
  return sum(values.map((value) => (value - centre) ** 2)) / (values.length - 1);
}
