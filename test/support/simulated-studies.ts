import { compareModels } from 'tfjs-detection-layers/metrics';
import { range } from '../../src/support/numbers.js';
import { deriveSeed, Random } from '../../src/support/random.js';
import { accumulate } from './metric-problems.js';

/**
 * `spread` is how far a run's recall strays from its model's. `luck` is the share of images on which a run does not
 * follow its model's own strengths and weaknesses.
 */
export const NOISES = {
  seeds: { spread: 0.3, luck: 0 },
  images: { spread: 0.02, luck: 0 },
  'each run on each image': { spread: 0, luck: 1 },
  'all three': { spread: 0.12, luck: 0.3 },
};

const RECALLS = [0.45, 0.6];
const label = { box: [0, 0, 50, 50], classId: 0 };

/** Each study draws its own images and runs. With no false positive, VOC's AP is the recall, so the truth is known. */
export function simulateStudies({ noise, seeds, studies, images, resamples }) {
  const { spread, luck } = NOISES[noise];
  return range(studies).map((study) => {
    const random = new Random(deriveSeed(study, noise, seeds));
    const [baseline, candidate] = RECALLS.map((recall) => {
      const difficulties = range(images).map(() => random.uniform());
      return range(seeds).map(() => {
        const own = recall + random.uniform(-spread, spread);
        const results = difficulties.map((difficulty) => ({
          labels: [label],
          detections: (random.chance(luck) ? random.uniform() : difficulty) < own ? [{ ...label, score: 0.9 }] : [],
        }));
        return accumulate(results, { classes: 1, protocol: 'voc' });
      });
    });
    return { ...compareModels(baseline, candidate, { resamples }).map50, truth: RECALLS[1] - RECALLS[0] };
  });
}
