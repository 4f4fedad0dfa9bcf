import * as tf from '@tensorflow/tfjs';
import { sppcspc, TinySPP } from '../layers/aggregation/sppcspc.js';
import { cbam } from '../layers/attention/cbam.js';
import { coordAttention } from '../layers/attention/coord-attention.js';
import { squeezeExcite } from '../layers/attention/squeeze-excite.js';
import { HalvingPool } from '../layers/sampling/halving-pool.js';
import { transition } from '../layers/sampling/transition.js';
import { connect } from '../layers/wiring.js';
import type { Blueprint } from './blueprint.js';
import { efficientNetB0, mobileNetV3Large } from './mobile-backbones.js';
import { type AttentionFactory, type Level, LEVELS } from './spec.js';

function downsample(plan: Blueprint, name: string, x: tf.SymbolicTensor, inFilters: number): tf.SymbolicTensor {
  if (plan.architecture.downsampling === 'plain') return connect(new HalvingPool({ name }), x);
  const ghost = plan.spec.ghostBackboneTransition;
  return connect(transition({ ...plan.common(name), branchFilters: plan.scaled(inFilters / 2), ghost }), x);
}

const isLayerClass = (factory: AttentionFactory): factory is Extract<AttentionFactory, new (args: never) => unknown> =>
  factory.prototype instanceof tf.layers.Layer;

function attend(plan: Blueprint, level: Level, x: tf.SymbolicTensor): tf.SymbolicTensor {
  const { attention, attentionLevels, attentionReduction: reduction } = plan.spec;
  if (attention === 'none' || !attentionLevels.includes(level)) return x;
  const args = plan.named(`${level}_attention`);
  if (typeof attention === 'function')
    return connect(isLayerClass(attention) ? new attention(args) : attention(args), x);
  return connect({ cbam, coordinate: coordAttention, se: squeezeExcite }[attention]({ ...args, reduction }), x);
}

function elan(plan: Blueprint, image: tf.SymbolicTensor): tf.SymbolicTensor[] {
  const { stem, backbone, backboneBranches: branches } = plan.architecture;
  const ghost = plan.spec.ghostBackboneElan;

  let x = stem.reduce(
    (input, [filters, strides], index) => plan.conv(`stem${index}`, input, { filters, kernelSize: 3, strides }),
    image,
  );
  const [, ...stages] = backbone.map((widths, stage) => {
    const level = `p${stage + 2}`;
    if (stage > 0) x = downsample(plan, `${level}_transition`, x, backbone[stage - 1][2]);
    x = plan.elan(`${level}_elan`, x, widths, { branches, ghostShort: ghost, ghostOut: ghost });
    return x;
  });

  return stages;
}

/** From the image to the P3, P4 and P5 maps that the neck reads. */
export function wireBackbone(plan: Blueprint, image: tf.SymbolicTensor): tf.SymbolicTensor[] {
  const { backbone } = plan.spec;
  const { spp } = plan.architecture;
  const stages =
    typeof backbone === 'function'
      ? plan.ownPart('backbone', backbone, image)
      : { elan, mobileNetV3Large, efficientNetB0 }[backbone](plan, image);
  const [p3, p4, p5] = stages.map((stage, index) => attend(plan, LEVELS[index], stage));
  const sppArgs = { ...plan.common('spp'), filters: plan.scaled(spp.filters) };
  return [p3, p4, connect(spp.kind === 'tiny' ? new TinySPP(sppArgs) : sppcspc(sppArgs), p5)];
}
