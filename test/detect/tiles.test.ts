import fc from 'fast-check';
import { countByClass, createDetector, detectionsToCsv, evaluate, gradCam } from 'tfjs-detection-layers';
import { MetricsAccumulator } from 'tfjs-detection-layers/metrics';
import { loadDataset, loadModel } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { boxArea, clipBox } from '../../src/boxes/box.js';
import { detectionsToSvg } from '../../src/detect/drawing.js';
import { mergeViews } from '../../src/detect/merge-tiles.js';
import { planTiles } from '../../src/detect/tiles.js';
import { Random } from '../../src/support/random.js';
import { describeBackends, FAST_BACKEND } from '../support/backends.js';
import { describeWithShared, shared } from '../support/needs.js';
import { stitch } from '../support/stitched.js';

test('tiles cover the picture, lie inside it, and overlap as asked', () => {
  const side = fc.integer({ min: 1, max: 2000 });
  fc.assert(
    fc.property(
      side,
      side,
      fc.integer({ min: 64, max: 700 }),
      fc.constantFrom(0, 0.3, 0.6),
      (width, height, size, overlap) => {
        const tiles = planTiles({ width, height }, { size, overlap });
        expect([tiles[0].slice(0, 2), tiles.at(-1).slice(2)]).toEqual([
          [0, 0],
          [width, height],
        ]);
        const row = tiles.filter(([, top]) => top === 0);
        expect(row.slice(1).every(([left], index) => row[index][2] - left >= overlap * size - 1)).toBe(true);
      },
    ),
  );
});

test('objects that touch or nest come back once and exactly, wherever the seams cut them', () => {
  const image = { width: 900, height: 600 };
  const whole = [0, 0, 900, 600];
  fc.assert(
    fc.property(fc.nat(), fc.constantFrom(0, 0.1, 0.3, 0.6), fc.boolean(), (seed, overlap, hasWholeView) => {
      const random = new Random(seed);
      // A block of boxes that touch, one beside it that can be larger than a tile, and a small one anywhere.
      const [side, corner] = [random.uniform(10, 120), random.uniform(0, 200)];
      const objects = [0, 1, 2, 3, 4, 5, 6, 7, 8].map((cell) => {
        const [left, top] = [cell % 3, Math.floor(cell / 3)].map((place) => corner + place * side);
        return { box: [left, top, left + side, top + side], classId: 0 };
      });
      const [left, top] = [random.uniform(560, 700), random.uniform(0, 200)];
      objects.push({ box: [left, top, random.uniform(720, 900), random.uniform(220, 600)], classId: 0 });
      const [x, y] = [random.uniform(0, 880), random.uniform(0, 580)];
      objects.push({ box: [x, y, x + 5, y + 7], classId: 1 });
      const viewOf = (region) => ({
        region,
        pixel: (region[2] - region[0]) / 200,
        found: objects
          .map(({ box, classId }) => ({ box: clipBox(box, region), classId, score: random.uniform(0.5, 1) }))
          .filter(({ box }) => boxArea(box) > 0),
      });
      const tiles = planTiles(image, { size: 200, overlap }).map(viewOf);
      const merged = mergeViews(tiles, hasWholeView ? viewOf(whole) : undefined, image, { within: 0.45, across: 1 });
      const listed = (boxes) => boxes.map(({ box, classId }) => `${classId} ${box.map((edge) => edge.toFixed(3))}`);
      expect(listed(merged).sort()).toEqual(listed(objects).sort());
    }),
    { seed: 1, numRuns: 300 },
  );
});

test('names stay text in counts, CSV and drawings', () => {
  const label = '=<b>"a",&';
  const detections = [label, label, '__proto__'].map((name) => ({
    label: name,
    classId: 0,
    score: 0.5,
    box: [1, 2, 30, 40],
  }));
  expect(Object.entries(countByClass(detections, ['none']))).toEqual([
    ['none', 0],
    [label, 2],
    ['__proto__', 1],
  ]);
  expect(detectionsToCsv([{ name: '@a.jpg', detections }]).split('\n')[1]).toBe(
    `'@a.jpg,"'=<b>""a"",&",0,0.5,1,2,30,40`,
  );
  expect(detectionsToSvg(detections, { width: 99, height: 99 })).toContain('>=&#60;b&#62;&#34;a&#34;,&#38; 0.50<');
});

describeWithShared('checkpoints', 'with a trained model on the palm data', () => {
  const load = () =>
    Promise.all([
      loadModel(shared('checkpoints/palm-yolov7-w025.pt')),
      loadDataset(shared('datasets/palm-ripeness/data.yaml'), { decodeAll: false }),
    ]);

  describeBackends([FAST_BACKEND], () => {
    test('tiles of a 6960×4640 photo score as its separate pictures do', async ({ annotate }) => {
      const [model, { classes, val }] = await load();
      const { image, labels, used } = await stitch(val);
      const options = { imageSize: 192, scoreThreshold: 0.01, iouThreshold: 0.6, multiLabel: false };
      const detector = await createDetector(model, options);
      const score = (detections) =>
        new MetricsAccumulator({ classes, protocol: 'voc' }).update({ ...image, labels, detections }).compute().map50;

      const progress = [];
      const scan = await detector.scan(image, { tiles: { size: 320, onProgress: (report) => progress.push(report) } });
      const untiled = score(await detector.detect(image));
      for (const classAgnostic of [undefined, false]) {
        const tiled = score(scan.select({ classAgnostic }));
        const separate = (await evaluate(model, used, { ...options, classAgnostic, protocol: 'voc' })).map50;
        await annotate(JSON.stringify({ classAgnostic, separate, tiled, untiled }));
        expect(tiled).toBeGreaterThan(separate - 0.02);
      }
      const megabytes = process.resourceUsage().maxRSS / 1e3;
      await annotate(`${megabytes} MB`);
      expect(untiled).toBeLessThan(0.05);
      expect([progress[0], progress.at(-1)]).toEqual([
        { done: 4, total: 652 },
        { done: 652, total: 652 },
      ]);
      expect(megabytes).toBeLessThan(1500);
    });

    test('a fruit is counted once, under its best class', async () => {
      const [model, { val }] = await load();
      const detector = await createDetector(model, { imageSize: 192 });
      const counts = { byDefault: 0, perClass: 0, agnostic: 0 };
      for (const sample of val) {
        const { select } = await detector.scan(await sample.readPixels());
        const [found, perClass] = [select(), select({ classAgnostic: false })];
        expect(found[0]).toEqual(perClass[0]);
        counts.byDefault += found.length;
        counts.perClass += perClass.length;
        counts.agnostic += select({ classAgnostic: true }).length;
      }
      expect(counts.perClass / counts.agnostic).toBeGreaterThan(1.09);
      expect(counts.byDefault / counts.agnostic).toBeLessThan(1.005);
      // Evaluation lists a box under several classes, and suppresses less.
      const { counting } = await evaluate(model, val, { imageSize: 192, iouThreshold: 0.45 });
      expect(counting.reduce((total, { detected }) => total + detected, 0) / counts.byDefault).toBeCloseTo(1, 2);
    });

    test('Grad-CAM lies inside the boxes', async ({ annotate }) => {
      const [model, { val }] = await load();
      const detector = await createDetector(model, { imageSize: 192, compile: false });
      const shares = { class: [0, 0], detection: [0, 0] };
      for (const sample of [5, 69, 133, 197, 261].map((index) => val[index])) {
        const image = await sample.readPixels();
        const found = await detector.detect(image, { scoreThreshold: 0.1 });
        for (const [kind, target, boxes] of [
          ['class', { classId: found[0].classId }, found],
          ['detection', { detection: found[0] }, [found[0]]],
        ]) {
          const { width, values } = await gradCam(model, image, { imageSize: 192, ...target });
          const isInside = (_, at) => {
            const [x, y] = [at % width, Math.floor(at / width)].map(
              (position) => ((position + 0.5) * image.width) / width,
            );
            return boxes.some(({ box }) => x > box[0] && x < box[2] && y > box[1] && y < box[3]);
          };
          const total = (list) => list.reduce((a, b) => a + b);
          shares[kind][0] += total(values.filter(isInside)) / total(values) / 5;
          shares[kind][1] += values.filter(isInside).length / values.length / 5;
        }
      }
      await annotate(`[mass, area] in the boxes: ${JSON.stringify(shares)}`);
      // What lies outside is at most half of what an even map would put there.
      for (const [mass, area] of Object.values(shares)) expect(1 - mass).toBeLessThan((1 - area) / 2);
    });
  });
});
