import { bootstrapMap, compareModels } from 'tfjs-detection-layers/metrics';
import { expect, test } from 'vitest';
import { criticalT } from '../../src/metrics/student-t.js';
import { Random } from '../../src/support/random.js';
import { accumulate, randomImages } from '../support/metric-problems.js';
import { NOISES, simulateStudies } from '../support/simulated-studies.js';

test.each(['coco', 'voc', 'yolov7'])('a resample scores as the drawn images do under %s', (protocol) => {
  const images = randomImages(3, { count: 12 });
  for (const seed of [1, 2, 3]) {
    const random = new Random(seed);
    const drawn = images.map(() => ({ ...images[random.index(images.length)], id: undefined }));
    const { map50, map50To95 } = bootstrapMap(accumulate(images, { protocol }), { resamples: 1, seed });
    const [all, resampled] = [images, drawn].map((set) => accumulate(set, { protocol }).compute());
    expect([map50.value, map50.low, map50To95.value, map50To95.high]).toEqual([
      all.map50,
      resampled.map50,
      all.map50To95,
      resampled.map50To95,
    ]);
  }
});

test('90% intervals from 60 images cover the true mAP about 9 times in 10', () => {
  const truth = accumulate(randomImages(0, { count: 10_000 })).compute().map50;
  const intervals = Array.from(
    { length: 60 },
    (_, seed) =>
      bootstrapMap(accumulate(randomImages(10 + 2 * seed, { count: 60 })), { resamples: 100, level: 0.9 }).map50,
  );
  const covered = intervals.filter(({ low, high }) => low <= truth && truth <= high).length;
  expect(covered).toBeGreaterThanOrEqual(47);
  expect(covered).toBeLessThanOrEqual(59);
});

test('a paired comparison tells a real gain from noise', () => {
  const model = (skill, detectorSeed) => accumulate(randomImages(1, { count: 148, skill, detectorSeed }));
  const options = { resamples: 200 };
  const gain = compareModels(model(0.6, 5), model(0.9, 6), options).map50;
  expect(gain.value).toBeCloseTo(model(0.9, 6).compute().map50 - model(0.6, 5).compute().map50, 12);
  expect([gain.low > 0, gain.pValue]).toEqual([true, 2 / 201]);

  const noise = compareModels(model(0.7, 5), model(0.7, 6), options).map50;
  expect([noise.low < 0, noise.high > 0, noise.pValue > 0.05]).toEqual([true, true, true]);
  expect(compareModels(model(0.7, 5), model(0.7, 5), options).map50).toEqual({ value: 0, low: 0, high: 0, pValue: 1 });
});

test('with several runs, the interval also holds the noise between them', () => {
  const model = (skill) => accumulate(randomImages(1, { count: 148, skill, detectorSeed: 5 }));
  const compare = (skills) =>
    compareModels(
      skills.map(() => model(0.6)),
      skills.map(model),
      { resamples: 200 },
    ).map50;
  const [steady, erratic] = [compare([0.7, 0.7, 0.7]), compare([0.3, 0.9, 0.9])];
  expect(erratic.value).toBeCloseTo((compare([0.3]).value + 2 * compare([0.9]).value) / 3, 12);
  expect([steady.low > 0, erratic.low < 0]).toEqual([true, true]);
  expect(() => compareModels([model(0.6)], [])).toThrow('the runs must come in pairs');
});

test.each([
  [0.95, 1, 12.7062],
  [0.95, 2, 4.3027],
  [0.9, 3, 2.3534],
  [0.99, 4, 4.6041],
  [0.95, 9, 2.2622],
  [0.95, 1000, 1.9623],
])("Student's t at the level %s with %s degrees of freedom is %s", (level, degrees, tabled) => {
  expect(criticalT(level, degrees)).toBeCloseTo(tabled, 4);
});

test.each(Object.keys(NOISES))('three seeds cover the true gain about 95 times in 100, with noise from %s', (noise) => {
  const gains = simulateStudies({ noise, seeds: 3, studies: 200, images: 40, resamples: 30 });
  const covered = gains.filter(({ low, high, truth }) => low <= truth && truth <= high).length;
  expect(covered).toBeGreaterThanOrEqual(183);
  expect(covered).toBeLessThanOrEqual(197);
  for (const { low, high, pValue } of gains) expect(pValue < 0.05).toBe(low > 0 || high < 0);
});

test('runs that are all alike on both sides show no gain', () => {
  const runs = [1, 2, 3].map((detectorSeed) => accumulate(randomImages(1, { detectorSeed })));
  expect(compareModels(runs, runs, { resamples: 20 }).map50).toEqual({ value: 0, low: 0, high: 0, pValue: 1 });
});

test('models scored on different images or protocols are not compared', () => {
  const images = randomImages(1);
  expect(() => compareModels(accumulate(images), accumulate(images.slice(0, -1)))).toThrow('they differ at image 7');
  expect(() => compareModels(accumulate(images), accumulate(randomImages(2)))).toThrow('they differ at image 0');
  expect(() => compareModels(accumulate(images), accumulate(images, { protocol: 'voc' }))).toThrow('the same protocol');
});

test('no images give zeros', () => {
  expect(bootstrapMap(accumulate([])).map50).toEqual({ value: 0, low: 0, high: 0 });
});
