import * as tf from '@tensorflow/tfjs';
import { detectionHead } from '../heads/anchor/detection-head.js';
import { repConv } from '../layers/conv/rep-conv.js';
import { connect } from '../layers/wiring.js';
import { classNames } from '../support/classes.js';
import { mapValues } from '../support/collections.js';
import { wireBackbone } from './backbone.js';
import { Blueprint } from './blueprint.js';
import { withoutIdle } from './idle-options.js';
import { updateMetadata } from './metadata.js';
import { wireNeck } from './neck.js';
import { LEVELS, type ModelSpec, readSpec } from './spec.js';

function wireHead(plan: Blueprint, x: tf.SymbolicTensor, index: number): tf.SymbolicTensor {
  const { neck, output } = plan.architecture;
  const level = LEVELS[index];
  const filters = 2 * neck[index][2];
  const widened =
    output === 'repConv'
      ? connect(repConv({ ...plan.common(`${level}_out`), filters: plan.scaled(filters) }), x)
      : plan.conv(`${level}_out`, x, { filters, kernelSize: 3 });
  const head = detectionHead({
    ...plan.named(`${level}_head`),
    classes: classNames(plan.spec.classes).length,
    anchors: plan.spec.anchors[index],
    stride: 8 << index,
  });
  return connect(head, widened);
}

/**
 * Builds a detector. It takes RGB images in [0, 1] whose sides are multiples of 32, and gives the raw heads at
 * strides 8, 16 and 32.
 */
export function createModel(modelSpec: ModelSpec): tf.LayersModel {
  const plan = new Blueprint(readSpec(modelSpec));
  const image = tf.input({ name: 'image', shape: [null, null, 3] });
  const outputs = wireNeck(plan, wireBackbone(plan, image)).map((x, index) => wireHead(plan, x, index));
  const model = tf.model({ name: 'detector', inputs: image, outputs });

  const { classes, ...spec } = withoutIdle(plan.spec);
  updateMetadata(model, {
    spec: structuredClone(
      mapValues<unknown, unknown>(spec, (value) => (typeof value === 'function' ? 'custom' : value)),
    ),
    ...(typeof classes === 'number' ? {} : { classes: [...classes] }),
  });
  return model;
}
