import { Random } from '../dist/esm/support/random.js';

const CLASSES = 80;
const LABELS_PER_IMAGE = 7.4;
const DETECTIONS_PER_IMAGE = 100;

/** A seeded problem shaped like COCO val: skewed classes, all sizes, some crowds, and near misses among the noise. */
export function cocoProblem(imageCount) {
  const random = new Random(1);
  const round = (value) => Math.round(value * 100) / 100;
  const randomClass = () => 1 + Math.floor(CLASSES * random.uniform() ** 2);
  const randomBox = () => {
    const [width, height] = [0, 1].map(() => 8 * 40 ** random.uniform());
    return [random.uniform(0, 640 - width), random.uniform(0, 480 - height), width, height].map(round);
  };

  const images = Array.from({ length: imageCount }, (_, index) => ({ id: index + 1, width: 640, height: 480 }));
  const labelsByImage = images.map(() => []);
  const annotations = Array.from({ length: imageCount * LABELS_PER_IMAGE }, (_, index) => {
    const [image, bbox] = [random.index(imageCount), randomBox()];
    const label = {
      id: index + 1,
      image_id: image + 1,
      category_id: randomClass(),
      bbox,
      area: bbox[2] * bbox[3] * 0.7,
      iscrowd: Number(random.chance(0.01)),
    };
    labelsByImage[image].push(label);
    return label;
  });
  const results = labelsByImage.flatMap((labels, image) =>
    Array.from({ length: DETECTIONS_PER_IMAGE }, () => {
      const near = random.chance(0.25) && labels[random.index(labels.length)];
      const bbox = near
        ? near.bbox.map((value, i) => round(value + random.uniform(-0.2, 0.2) * near.bbox[2 + (i % 2)]))
        : randomBox();
      const score = Math.round(1e5 * random.uniform() ** (near ? 1 : 6)) / 1e5;
      return { image_id: image + 1, category_id: near ? near.category_id : randomClass(), bbox, score };
    }),
  );
  const categories = Array.from({ length: CLASSES }, (_, index) => ({ id: index + 1, name: `class ${index + 1}` }));
  return { groundTruth: { info: {}, images, categories, annotations }, results };
}
