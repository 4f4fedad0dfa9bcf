import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sidesRule, sizeOf } from '../boxes/box.js';
import { type Anchors, DetectionHead, type DetectionHeadArgs, isHead } from '../heads/anchor/detection-head.js';
import { classNames } from '../support/classes.js';
import { largest } from '../support/numbers.js';
import { option, Rule } from '../support/options.js';
import { readMetadata, updateMetadata } from './metadata.js';
import { outputShapes, walkModel } from './walk.js';

export interface HeadLevel {
  stride: number;
  anchors: Anchors;
}

/** What training and detection need to know about a model, whether `createModel` built it or a user did. */
export interface DetectorInfo {
  classes: string[];
  levels: HeadLevel[];
  /** The largest stride. Image sides must be multiples of it. */
  stride: number;
  /** The model's fixed input size, else the size that it was trained at, or 640 if it is new. Its file may not say. */
  imageSize: ImageSize | undefined;
}

export function imageSizeRule({ stride, imageSize }: DetectorInfo): Rule<ImageSize> {
  const rule = sidesRule(option.multipleOf(stride));
  if (imageSize && rule.accepts(imageSize)) return rule.default(imageSize);
  // A model scores far worse at another size than its own, so there is no safe guess.
  return new Rule(
    `the size that the model was trained at, which its file does not record (${rule.allowed})`,
    rule.accepts,
  );
}

/** The layer behind each output. */
export function headsOf(model: tf.LayersModel): DetectionHead[] {
  const sources = walkModel<tf.layers.Layer | null>(
    model,
    model.inputs.map(() => null),
    (layer) => [layer],
  );
  if (model.inputs.length !== 1 || !sources.every(isHead)) {
    throw new Error(
      `"${model.name}" is not a detector: it needs one image input, and a detectionHead as every output.`,
    );
  }
  return sources;
}

export function setAnchors(model: tf.LayersModel, anchors: readonly Anchors[]): void {
  headsOf(model).forEach((head, level) => (head.anchors = anchors[level]));
  const { spec } = readMetadata(model);
  if (spec) updateMetadata(model, { spec: { ...spec, anchors } });
}

export function describeDetector(model: tf.LayersModel): DetectorInfo {
  const layers = headsOf(model);
  const heads = layers.map((layer) => layer.getConfig() as unknown as DetectionHeadArgs);
  const metadata = readMetadata(model);
  const classes = classNames(metadata.classes ?? heads[0].classes);
  if (heads.some((head) => head.classes !== classes.length)) {
    throw new Error(`Every head of "${model.name}" must have ${classes.length} classes.`);
  }

  const stride = largest(heads.map((head) => head.stride));
  const [, height, width] = model.inputs[0].shape;
  const usual = stride * Math.ceil(640 / stride);
  const fixed = height && width ? [height, width] : undefined;
  const imageSize = fixed ?? (metadata.imageSize === 'unknown' ? undefined : (metadata.imageSize ?? usual));

  // A wrong stride would train without complaint and put every box in the wrong place.
  const probe = sizeOf(fixed ?? usual);
  walkModel<tf.Shape>(model, [[1, probe.height, probe.width, 3]], outputShapes).forEach(([, rows, columns], index) => {
    const { name, stride: declared } = heads[index];
    const actual = [probe.height / rows!, probe.width / columns!].find((found) => found !== declared);
    if (actual) throw new Error(`DetectionHead "${name}": stride is ${declared}, but its input has stride ${actual}.`);
  });
  const levels = layers.map((layer, index) => ({
    stride: heads[index].stride,
    // Training may refit them under a detector that already exists.
    get anchors() {
      return layer.anchors;
    },
  }));
  return { classes, levels, stride, imageSize };
}
