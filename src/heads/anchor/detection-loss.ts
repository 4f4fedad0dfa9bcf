// YOLOv7's loss and its gradient, on typed arrays.
import type { LabelledBox } from '../../boxes/box.js';
import { sum } from '../../support/numbers.js';
import type { Predictions } from '../../targets/host/decode.js';
import { learnOverlap } from '../ciou.js';
import { combineTerms, type HeadLevel, type Loss, type LossTerms } from '../head.js';
import { findCandidates, type Pairing } from './candidates.js';
import { BOX_FIELDS, OBJECTNESS } from './detection-head.js';
import { assignByOta } from './ota.js';
import type { LossSettings } from './settings.js';

function levelLoss(
  output: Predictions<HeadLevel>,
  positives: Pairing[],
  batchSize: number,
  balance: number,
  settings: LossSettings,
): { terms: LossTerms; gradient: Float32Array } {
  const { logits, fields } = output;
  const { classCount, learnsClasses } = output.level;
  const gradient = new Float32Array(logits.length);
  const objectness = new Float32Array(logits.length / fields);
  const terms = { box: 0, obj: 0, cls: 0 };

  /** Returns one logit's weighted binary cross-entropy, and adds its gradient. */
  const crossEntropy = (at: number, target: number, positiveWeight: number, weight: number): number => {
    const logit = logits[at];
    const decay = Math.exp(-Math.abs(logit));
    const probability = (logit >= 0 ? 1 : decay) / (1 + decay);
    const softplus = Math.max(logit, 0) + Math.log(1 + decay);
    gradient[at] += batchSize * weight * ((1 - target) * probability - positiveWeight * target * (1 - probability));
    return weight * ((1 - target) * softplus + positiveWeight * target * (softplus - logit));
  };

  const boxWeight = settings.boxGain / positives.length;
  const classWeight = settings.clsGain / (positives.length * classCount);
  for (const positive of positives) {
    const at = output.offsetOf(positive);
    const ciou = learnOverlap(output, positive, positive.target.box, gradient, batchSize * boxWeight);
    terms.box += boxWeight * (1 - ciou);
    objectness[at / fields] = Math.max(0, ciou);

    for (let classId = 0; learnsClasses && classId < classCount; classId++) {
      const target =
        classId === positive.target.classId ? 1 - settings.labelSmoothing / 2 : settings.labelSmoothing / 2;
      terms.cls += crossEntropy(at + BOX_FIELDS + classId, target, settings.clsPositiveWeight, classWeight);
    }
  }

  const objectWeight = (settings.objGain * balance) / objectness.length;
  for (let index = 0; index < objectness.length; index++) {
    terms.obj += crossEntropy(index * fields + OBJECTNESS, objectness[index], settings.objPositiveWeight, objectWeight);
  }
  return { terms, gradient };
}

/** The total is the sum of the terms, times the batch size. */
export function detectionLoss(
  outputs: readonly Predictions<HeadLevel>[],
  targets: readonly LabelledBox[][],
  settings: LossSettings,
): Loss & { positives: Pairing[] } {
  const positives = targets.flatMap((boxes, image) => {
    const candidates = findCandidates(outputs, image, boxes, settings.anchorRatioLimit);
    return settings.assignment === 'ota' ? assignByOta(outputs, candidates, boxes) : candidates;
  });
  const levels = outputs.map((output, level) => {
    const own = positives.filter((positive) => positive.level === level);
    return levelLoss(output, own, targets.length, settings.levelBalance[level], settings);
  });
  const terms = combineTerms(
    levels.map((level) => level.terms),
    sum,
  );
  const gradients = levels.map((level) => level.gradient);
  return { terms, total: sum(Object.values(terms)) * targets.length, gradients, positives };
}
