import { createHash } from 'node:crypto';
import { evaluateCoco } from 'tfjs-detection-layers/metrics';
import { cocoProblem } from '../coco-problem.js';
import { measure, settings } from '../measure.js';

const { groundTruth, results } = cocoProblem(settings.images);
const step = () => evaluateCoco(groundTruth, results).stats.map((value) => value.toFixed(9));

function notes() {
  const stats = step();
  return { AP: stats[0], 'digest of all 12': createHash('sha256').update(stats.join()).digest('hex').slice(0, 8) };
}

await measure('CPU', () => step, notes);
