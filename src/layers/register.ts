import * as tf from '@tensorflow/tfjs';
import { BiFPNNode } from './bifpn-node.js';
import { CBAM } from './cbam.js';
import { ConvBnAct } from './conv-bn-act.js';
import { CoordAttention } from './coord-attention.js';
import { DetectionHead } from './detection-head.js';
import { ELAN, LELAN } from './elan.js';
import { GhostConv } from './ghost-conv.js';
import { HalvingPool } from './halving-pool.js';
import { InvertedResidual } from './inverted-residual.js';
import { RepConv } from './rep-conv.js';
import { SPPCSPC, TinySPP } from './sppcspc.js';
import { SqueezeExcite } from './squeeze-excite.js';
import { LTM, LTMBi, Transition } from './transition.js';
import { Upsample } from './upsample.js';
import { WeightedFusion } from './weighted-fusion.js';

export const layerClasses = [
  BiFPNNode,
  CBAM,
  ConvBnAct,
  CoordAttention,
  DetectionHead,
  ELAN,
  GhostConv,
  HalvingPool,
  InvertedResidual,
  LELAN,
  LTM,
  LTMBi,
  RepConv,
  SPPCSPC,
  SqueezeExcite,
  TinySPP,
  Transition,
  Upsample,
  WeightedFusion,
];

/** Lets `tf.loadLayersModel` find the layers. Importing the package calls it; calling it again is harmless. */
export function registerLayers(): void {
  for (const layerClass of layerClasses) {
    tf.serialization.registerClass(layerClass as tf.serialization.SerializableConstructor<tf.layers.Layer>);
  }
}

registerLayers();
