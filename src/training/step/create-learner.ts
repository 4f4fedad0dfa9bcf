import * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../../boxes/box.js';
import { traceModel } from '../../compile/trace.js';
import { Unsupported } from '../../graph/unsupported.js';
import type { TrainSettings } from '../config/settings.js';
import { GraphLearner } from './graph-learner.js';
import { EagerLearner, type Learner } from './learner.js';

export interface ChosenLearner {
  learner: Learner;
  /** Why the step runs op by op, if it does. */
  fallbackReason?: string;
}

export function createLearner(model: tf.LayersModel, settings: TrainSettings): ChosenLearner {
  const eager = new EagerLearner(model, settings);
  if (!settings.compile) return { learner: eager, fallbackReason: 'compile is false' };
  if (tf.getBackend() !== 'tensorflow')
    return { learner: eager, fallbackReason: 'only the tensorflow backend compiles training' };

  const { height, width } = sizeOf(settings.imageSize);
  const imageShape = [settings.batchSize, height, width, 3];
  try {
    // A recording would repeat an unknown layer's first random numbers for ever, so every layer must be known.
    traceModel(model, imageShape, true);
    const learner = new GraphLearner(eager, imageShape);
    eager.dispose();
    return { learner };
  } catch (error) {
    if (error instanceof Unsupported) return { learner: eager, fallbackReason: error.message };
    eager.dispose();
    throw error;
  }
}
