// Grad-CAM (Selvaraju et al., 2017), and its elementwise form HiResCAM (Draelos and Carin, 2020).
import * as tf from '@tensorflow/tfjs';
import { boxAround, iou, type LabelledBox } from '../boxes/box.js';
import { boxInSource, type Letterbox } from '../data/letterbox.js';
import { classIdRule } from '../detect/settings.js';
import type { ImageSource } from '../detect/sources.js';
import { type HeadLevel, scoreFields } from '../heads/head.js';
import { inputLayersOf } from '../layers/tfjs-layers.js';
import {
  describeDetector,
  type DetectorInfo,
  forInference,
  headsOf,
  imageSizeOption,
} from '../models/detector-info.js';
import { leafLayers, walkModel } from '../models/walk.js';
import { OptionError } from '../support/errors.js';
import { largest } from '../support/numbers.js';
import { option, type OptionsOf, resolveOptions } from '../support/options.js';
import { type Predictions, readPredictions } from '../targets/host/decode.js';
import { withDeviceErrors } from '../targets/index.js';
import { takeValues } from '../targets/portable/run.js';
import { checkWeights } from '../weights/model-weights.js';
import { type HeatMap, type Input, inputOf, overSource } from './heat-map.js';

export const gradCamOptions = {
  classId: option
    .integer(0)
    .optional()
    .resolvedBy("each prediction's best", ({ info }: { info: DetectorInfo }) => classIdRule(info).optional())
    .help('The class to explain.'),
  detection: option
    .object<LabelledBox>()
    .optional()
    .help('One box to explain, which a detector of the same `imageSize` gave for this picture.'),
  layer: option
    .string()
    .optional()
    .resolvedBy('those that the heads read, summed', ({ layerNames }: { layerNames: string[] }) =>
      option.oneOf(layerNames).optional(),
    )
    .help('The name of the layer whose output is weighed.'),
  elementwise: option
    .boolean()
    .defaultFrom('true for a `detection`', ({ detection }: { detection?: LabelledBox }) => detection !== undefined)
    .help("Weighs each position by its own gradient, not by its channel's mean."),
  imageSize: imageSizeOption.help('As in `createDetector`.'),
};

/**
 * What `gradCam` is to explain.
 * @interface
 */
export type GradCamOptions = OptionsOf<typeof gradCamOptions>;

/** The predictions whose score is at least this share of the best are the ones to explain. */
const SCORE_SHARE = 0.25;
const SAME_BOX_IOU = 0.6;

/** For each output, a 1 at each logit that is to be explained. */
function chooseLogits(
  outputs: Predictions<HeadLevel>[],
  letterbox: Letterbox,
  { classId, detection }: GradCamOptions,
): Float32Array[] {
  const predictions = outputs.flatMap((output, level) =>
    output.positions(0).flatMap((position) => {
      if (detection) {
        const [x, y, width, height] = output.box(position);
        if (!(iou(boxInSource(boxAround(x, y, width, height), letterbox), detection.box) > SAME_BOX_IOU)) return [];
      }
      const scores = output.scores(position);
      const own = detection?.classId ?? classId ?? scores.indexOf(largest(scores));
      const places = scoreFields(output.level, own).map((field) => output.offsetOf(position) + field);
      return { level, places, score: scores[own] };
    }),
  );
  if (predictions.length === 0)
    throw new OptionError('gradCam: the model predicts no such box in this picture at this imageSize.');

  const best = predictions.reduce((most, { score }) => Math.max(most, score), 0);
  const masks = outputs.map(({ logits }) => new Float32Array(logits.length));
  for (const { level, places, score } of predictions)
    if (score >= SCORE_SHARE * best) for (const place of places) masks[level][place] = 1;
  return masks;
}

/** Runs the model, with `visit` free to read or replace each layer's output. */
function runWith(
  model: tf.LayersModel,
  input: Input,
  visit: (layer: tf.layers.Layer, run: () => tf.Tensor[]) => tf.Tensor[],
): tf.Tensor[] {
  return walkModel(model, [input.tensor()], (layer, inputs) =>
    visit(
      layer,
      () => [layer.apply(inputs.length === 1 ? inputs[0] : inputs, { ignoreStopGradient: true })].flat() as tf.Tensor[],
    ),
  );
}

/** Where in a picture the evidence for a class or a detection lies. The strongest place has the value 1. */
export async function gradCam(
  model: tf.LayersModel,
  source: ImageSource,
  options: GradCamOptions = {},
): Promise<HeatMap> {
  const info = describeDetector(model);
  const { network, levels } = forInference(model, info);
  const named = new Map(
    leafLayers(network)
      .filter((layer) => layer.getClassName() !== 'InputLayer')
      .map((layer) => [layer.name, layer]),
  );
  const settings = resolveOptions('gradCam', options, gradCamOptions, { info, layerNames: [...named.keys()] });
  const classIds = classIdRule(info);
  if (settings.detection && !classIds.accepts(settings.detection.classId))
    throw new OptionError(`gradCam: the detection's classId must be ${classIds.allowed}.`);
  const layers = settings.layer
    ? [named.get(settings.layer)!]
    : [...new Set(headsOf(network).map((head) => inputLayersOf(head)[0]))];
  const input = await inputOf(source, settings.imageSize);
  await checkWeights('gradCam', model);

  const features: tf.Tensor[] = [];
  let outputs: tf.Tensor[] = [];
  try {
    outputs = tf.tidy(() =>
      runWith(network, input, (layer, run) => {
        const results = run();
        if (layers.includes(layer)) features[layers.indexOf(layer)] ??= tf.keep(tf.clone(results[0]));
        return results;
      }),
    );
    if (features.some(({ rank }) => rank !== 4))
      throw new OptionError(`gradCam: the output of ${settings.layer} is no feature map.`);
    const masks = chooseLogits(
      await withDeviceErrors(() => readPredictions(outputs, levels)),
      input.letterbox,
      settings,
    );

    const evidence = (...given: tf.Tensor[]): tf.Tensor => {
      const heads = runWith(network, input, (layer, run) =>
        layers.includes(layer) ? [given[layers.indexOf(layer)]] : run(),
      );
      return tf.addN(heads.map((head, level) => tf.sum(tf.mul(head, tf.tensor(masks[level], head.shape)))));
    };
    const values = await withDeviceErrors(() => {
      const heat = tf.tidy(() => {
        const maps = tf
          .grads(evidence)(features)
          .map((gradient, index) => {
            const weights = settings.elementwise ? gradient : tf.mean(gradient, [1, 2], true);
            return overSource(tf.relu(tf.sum(tf.mul(features[index], weights), 3, true)), input.letterbox);
          });
        return tf.addN(maps);
      });
      return takeValues(heat);
    });
    const peak = values.reduce((most, value) => Math.max(most, value), 0) || 1;
    return { ...input.letterbox.resized, values: values.map((value) => value / peak) };
  } finally {
    tf.dispose([features, outputs]);
  }
}
