import { expect } from 'vitest';

export function expectSameDetections(actual, expected) {
  expect(expected.length).toBeGreaterThan(0);
  expect(actual).toEqual(
    expected.map(({ box, score, ...rest }) => ({
      ...rest,
      box: box.map((edge) => expect.closeTo(edge, 1)),
      score: expect.closeTo(score, 3),
    })),
  );
}
