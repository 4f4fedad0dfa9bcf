import { MetricsAccumulator } from 'tfjs-detection-layers/metrics';
import { Random } from '../../src/support/random.js';

/** Images with boxes on a quarter-pixel grid and distinct scores. A lower `skill` misses more and is looser. */
export function randomImages(seed, { count = 8, classes = 3, skill = 0.7, detectorSeed = seed + 1 } = {}) {
  const [scene, detector] = [new Random(seed), new Random(detectorSeed)];
  const snap = (value) => Math.round(4 * value) / 4;
  const randomObject = (random) => {
    const [x, y] = [random.uniform(16, 100), random.uniform(16, 100)];
    return {
      box: [x, y, x + random.uniform(20, 130), y + random.uniform(20, 130)].map(snap),
      classId: random.index(classes),
    };
  };
  return Array.from({ length: count }, (_, id) => {
    const labels = Array.from({ length: 1 + scene.index(4) }, () => randomObject(scene));
    const found = labels
      .filter(() => detector.chance(skill))
      .map(({ box, classId }) => ({
        classId,
        box: box.map((edge) => snap(edge + detector.uniform(-9, 9))),
        score: detector.uniform(0.2, 1),
      }));
    const spurious = Array.from({ length: detector.index(4) }, () => ({
      ...randomObject(detector),
      score: detector.uniform(0, 0.7),
    }));
    return { id, width: 256, height: 256, labels, detections: [...found, ...spurious] };
  });
}

export const accumulate = (images, options = {}) =>
  images.reduce((accumulator, image) => accumulator.update(image), new MetricsAccumulator({ classes: 3, ...options }));

export const mapBoxes = (images, change) =>
  images.map((image) => ({ ...image, labels: image.labels.map(change), detections: image.detections.map(change) }));
