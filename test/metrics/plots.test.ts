import sharp from 'sharp';
import {
  formatMetrics,
  plotConfusionMatrix,
  plotF1Curve,
  plotLoss,
  plotMap,
  plotPrCurve,
} from 'tfjs-detection-layers/metrics';
import { expect, test } from 'vitest';
import { accumulate, randomImages } from '../support/metric-problems.js';

const MARKUP = '<b>&"\'</b>\u001b\ud800';
const resultFor = (classes) =>
  accumulate(randomImages(1, { count: 10 * classes.length, classes: classes.length }), { classes }).compute();
const few = resultFor([MARKUP, '黄花菜'.repeat(20), 'ripe']);
const many = resultFor(Array.from({ length: 80 }, (_, id) => `a rather long name that ends in its number, ${id}`));
/** One label of each class, found. Classes 0 and 1 of each hundred are taken for each other. */
function resultForHundreds(classes) {
  const box = [0, 0, 50, 50];
  const images = Array.from({ length: classes }, (_, id) => ({
    labels: [{ box, classId: id }],
    detections: [{ box, classId: id % 100 < 2 ? id ^ 1 : id, score: 0.3 + (0.7 * id) / classes }],
  }));
  return accumulate(images, { classes: images.map((_, id) => `kind ${id}`) }).compute();
}
const [hundreds, thousand] = [365, 1200].map(resultForHundreds);
const empty = accumulate([]).compute();
const history = [1, 2, 3].map((epoch) => ({
  epoch,
  loss: { box: 0.1 / epoch, obj: 0.02, cls: 0.01 },
  validation: { map50: epoch / 4, map50To95: epoch / 8 },
}));

const long = Array.from({ length: 200_000 }, (_, index) => ({
  epoch: index + 1,
  loss: { box: index === 123_456 ? 6e8 : 1e8 * (1 + Math.sin(index)), obj: 0, cls: 0 },
  validation: { map50: 0.5 + 0.1 * Math.sin(index), map50To95: 0.2 },
}));

const textsOf = (svg) => [...svg.matchAll(/<text[^>]*>([^<]*)</g)].map(([, text]) => text);

test.each([
  ...[plotPrCurve, plotF1Curve, plotConfusionMatrix].flatMap((plot) =>
    Object.entries({ few, many, hundreds, thousand, empty }).map(([name, input]) => [
      plot.name,
      name,
      () => plot(input),
    ]),
  ),
  ...[plotPrCurve, plotF1Curve].map((plot) => [plot.name, 'models', () => plot({ [MARKUP]: few, protocol: many })]),
  ...[plotLoss, plotMap].flatMap((plot) =>
    Object.entries({ history, long, runs: { [MARKUP]: history }, none: [] }).map(([name, input]) => [
      plot.name,
      name,
      () => plot(input),
    ]),
  ),
])('%s of %s renders, with names as text and nothing cut off', async (_, __, draw) => {
  const svg = draw();
  expect(svg).not.toMatch(/NaN|undefined|Infinity|<b>/);
  expect(svg.length).toBeLessThan(500_000);
  const { data, info } = await sharp(Buffer.from(svg))
    .greyscale()
    .removeAlpha()
    .raw()
    .toBuffer({ resolveWithObject: true });
  expect(Math.max(info.width, info.height)).toBeLessThan(2200);
  const onBorder = (at) =>
    [0, info.width - 1].includes(at % info.width) || at < info.width || at >= data.length - info.width;
  expect(data.some((value) => value < 100)).toBe(true);
  expect(data.some((value, at) => value < 250 && onBorder(at))).toBe(false);
});

test('with many classes, the legend names the best and worst, and keeps the ends of long names', () => {
  const legend = textsOf(plotPrCurve(many)).filter((text) => text.includes('…'));
  const ranked = many.perClass.toSorted((a, b) => b.ap50 - a.ap50);
  expect(legend).toEqual(
    [...ranked.slice(0, 3), ...ranked.slice(-3)].map((row) =>
      expect.stringContaining(`, ${row.classId}: ${row.ap50.toFixed(3)}`),
    ),
  );
});

test('of 1,200 classes, the matrix names those that are confused, and loses no count', () => {
  const texts = textsOf(plotConfusionMatrix(thousand));
  expect(texts).toEqual(expect.arrayContaining(['kind 0', 'kind 1', 'kind 1100', 'kind 1101', '1160 others']));
  expect(texts).toContain(
    'The 40 most confused of 1200 classes. Among the others, 1160 of 1160 pairs have the right class.',
  );
  expect(texts.filter((text) => /^\d+$/.test(text)).reduce((total, text) => total + Number(text), 0)).toBe(1200);
});

test('a long history keeps a spike of one epoch', () => {
  // The frame's top is at 40, and the axis ends at the spike's height.
  expect(plotLoss(long).match(/<polyline points="[^"]* 298\.\d,40\.0 /g)).toHaveLength(2);
});

test('the F1 plot marks its peak', () => {
  const svg = plotF1Curve(few);
  expect(textsOf(svg)).toContain(`all classes: ${few.f1.toFixed(3)} at ${few.confidence.toFixed(3)}`);
  expect(svg.match(/<circle/g)).toHaveLength(1);
});

test('results of two protocols do not share a plot', () => {
  expect(() => plotPrCurve({ a: few, b: { ...few, protocol: 'voc' } })).toThrow('one protocol, but got coco and voc');
});

test('a name cannot put control characters in the table', () => {
  expect(formatMetrics(few)).not.toContain('\u001b');
});
