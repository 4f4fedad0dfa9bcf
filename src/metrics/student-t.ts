// Intervals from Student's t, for an estimate whose noise has several sources.
import { sum } from '../support/numbers.js';

/** One source's share of an estimate's variance, and the whole degrees of freedom that it was measured with. */
export interface VarianceComponent {
  variance: number;
  degrees: number;
}

/** Where a rising function reaches `value`, between 0 and `end`. */
function solve(rising: (x: number) => number, value: number, end: number): number {
  let [low, high] = [0, end];
  for (let step = 0; step < 50; step++) {
    const middle = (low + high) / 2;
    if (rising(middle) < value) low = middle;
    else high = middle;
  }
  return (low + high) / 2;
}

/** The chance that |t| is below √degrees · tan(angle): the integral of cos^(degrees - 1), by its reduction formula. */
function chanceWithin(angle: number, degrees: number): number {
  const [sine, cosine] = [Math.sin(angle), Math.cos(angle)];
  const odd = degrees % 2;
  let [total, term] = odd ? [angle, sine * cosine] : [0, sine];
  for (let power = odd + 2; power <= degrees; power += 2) {
    total += term;
    term *= (cosine ** 2 * (power - 1)) / power;
  }
  return odd ? total / (Math.PI / 2) : total;
}

/** The t that |t| stays below with the chance `level`. */
export const criticalT = (level: number, degrees: number): number =>
  Math.sqrt(degrees) * Math.tan(solve((angle) => chanceWithin(angle, degrees), level, Math.PI / 2));

/**
 * Half an interval's width. Each source's t is weighted by its variance, which is Cochran and Cox's rule. Welch's
 * degrees of freedom would cover too seldom when a source was measured on two or three runs.
 */
export function marginOfError(components: readonly VarianceComponent[], level: number): number {
  const total = sum(components.map(({ variance }) => variance));
  if (total === 0) return 0;
  return sum(components.map(({ variance, degrees }) => variance * criticalT(level, degrees))) / Math.sqrt(total);
}

/** One minus the level at which the interval around `value` just reaches zero. */
export const pValueOf = (value: number, components: readonly VarianceComponent[]): number =>
  value === 0 ? 1 : 1 - solve((level) => marginOfError(components, level), Math.abs(value), 1);
