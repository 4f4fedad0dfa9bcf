import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sidesRule, sizeOf } from '../boxes/box.js';
import { type Anchors, DetectionHead, type DetectionHeadArgs, isHead } from '../layers/detection-head.js';
import { classNames } from '../support/classes.js';
import { largest } from '../support/numbers.js';
import { option, type Rule } from '../support/options.js';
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
  /** The model's fixed input size, else the size that it was trained at, else 640. */
  imageSize: ImageSize;
}

export function imageSizeRule({ stride, imageSize }: DetectorInfo): Rule<ImageSize> {
  return sidesRule(option.multipleOf(stride)).default(imageSize);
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
  const side = metadata.imageSize ?? stride * Math.ceil(640 / stride);
  const imageSize = height && width ? [height, width] : side;

  // A wrong stride would train without complaint and put every box in the wrong place.
  const probe = sizeOf(imageSize);
  walkModel<tf.Shape>(model, [[1, probe.height, probe.width, 3]], outputShapes).forEach(([, rows], index) => {
    const { name, stride: declared } = heads[index];
    if (rows! * declared !== probe.height) {
      throw new Error(
        `DetectionHead "${name}": stride is ${declared}, but its input has stride ${probe.height / rows!}.`,
      );
    }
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
