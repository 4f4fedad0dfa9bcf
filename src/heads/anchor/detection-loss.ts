// YOLOv7's loss and its gradient, on typed arrays. Assigning labels needs the heads' values on the host anyway,
// and this way one definition serves every backend.
import type { LabelledBox } from '../../boxes/box.js';
import { BOX_FIELDS } from '../../boxes/nms.js';
import { sigmoid, sum } from '../../support/numbers.js';
import { findCandidates, type Pairing } from './candidates.js';
import { completeIou } from './ciou.js';
import { decodeBox, type Head, offsetOf } from './decode.js';
import { assignByOta } from './ota.js';
import type { LossSettings } from './settings.js';

/** Each term includes its gain. */
export interface LossTerms {
  box: number;
  obj: number;
  cls: number;
}

export function combineTerms(losses: readonly LossTerms[], combine: (values: number[]) => number): LossTerms {
  const [box, obj, cls] = (['box', 'obj', 'cls'] as const).map((term) => combine(losses.map((loss) => loss[term])));
  return { box, obj, cls };
}

export interface Loss extends LossTerms {
  /** The sum of the terms, times the batch size. */
  total: number;
  /** The gradient of `total` by each head's logits. */
  gradients: Float32Array[];
  positives: Pairing[];
}

function levelLoss(
  head: Head,
  positives: Pairing[],
  batchSize: number,
  balance: number,
  settings: LossSettings,
): LossTerms & { gradient: Float32Array } {
  const { logits, fields, stride } = head;
  const classCount = fields - BOX_FIELDS;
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
    const at = offsetOf(head, positive);
    const [x1, y1, x2, y2] = positive.target.box;
    const inCells = (box: number[]): number[] => box.map((pixels) => pixels / stride);
    const predicted = inCells(decodeBox(head, positive));
    const ciou = completeIou(predicted, inCells([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]));
    terms.box += boxWeight * (1 - ciou.value);
    ciou.gradient.forEach((byValue, field) => {
      const gate = sigmoid(logits[at + field]);
      const valueByLogit = 2 * (1 - gate) * (field < 2 ? gate : predicted[field]);
      gradient[at + field] -= batchSize * boxWeight * byValue * valueByLogit;
    });
    objectness[at / fields] = Math.max(0, ciou.value);

    for (let classId = 0; classCount > 1 && classId < classCount; classId++) {
      const target =
        classId === positive.target.classId ? 1 - settings.labelSmoothing / 2 : settings.labelSmoothing / 2;
      terms.cls += crossEntropy(at + BOX_FIELDS + classId, target, settings.clsPositiveWeight, classWeight);
    }
  }

  const objectWeight = (settings.objGain * balance) / objectness.length;
  for (let slot = 0; slot < objectness.length; slot++) {
    terms.obj += crossEntropy(slot * fields + 4, objectness[slot], settings.objPositiveWeight, objectWeight);
  }
  return { ...terms, gradient };
}

/** `targets` holds each image's boxes, in the pixels of the model's input. */
export function detectionLoss(heads: readonly Head[], targets: readonly LabelledBox[][], settings: LossSettings): Loss {
  const positives = targets.flatMap((boxes, image) => {
    const candidates = findCandidates(heads, image, boxes, settings.anchorRatioLimit);
    return settings.assignment === 'ota' ? assignByOta(heads, candidates, boxes) : candidates;
  });
  const levels = heads.map((head, level) => {
    const own = positives.filter((positive) => positive.level === level);
    return levelLoss(head, own, targets.length, settings.levelBalance[level], settings);
  });
  const { box, obj, cls } = combineTerms(levels, sum);
  const gradients = levels.map((level) => level.gradient);
  return { box, obj, cls, total: (box + obj + cls) * targets.length, gradients, positives };
}
