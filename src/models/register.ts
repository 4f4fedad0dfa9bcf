import * as tf from '@tensorflow/tfjs';
import { DetectionHead, PlainAnchorHead } from '../heads/anchor/detection-head.js';
import { DecoupledHead } from '../heads/decoupled/decoupled-head.js';
import { C2f, C3k2 } from '../layers/aggregation/c2f.js';
import { C3 } from '../layers/aggregation/c3.js';
import { ELAN, LELAN } from '../layers/aggregation/elan.js';
import { SPPCSPC, TinySPP } from '../layers/aggregation/sppcspc.js';
import { SPPF } from '../layers/aggregation/sppf.js';
import { C2PSA } from '../layers/attention/c2psa.js';
import { CBAM } from '../layers/attention/cbam.js';
import { CoordAttention } from '../layers/attention/coord-attention.js';
import { SqueezeExcite } from '../layers/attention/squeeze-excite.js';
import { Bottleneck, GhostBottleneck } from '../layers/conv/bottleneck.js';
import { ConvBnAct } from '../layers/conv/conv-bn-act.js';
import { GhostConv } from '../layers/conv/ghost-conv.js';
import { InvertedResidual } from '../layers/conv/inverted-residual.js';
import { RepConv } from '../layers/conv/rep-conv.js';
import { BiFPNNode } from '../layers/fusion/bifpn-node.js';
import { WeightedFusion } from '../layers/fusion/weighted-fusion.js';
import { HalvingPool } from '../layers/sampling/halving-pool.js';
import { LTM, LTMBi, Transition } from '../layers/sampling/transition.js';
import { Upsample } from '../layers/sampling/upsample.js';

export const layerClasses = [
  BiFPNNode,
  Bottleneck,
  C2f,
  C2PSA,
  C3,
  C3k2,
  CBAM,
  ConvBnAct,
  CoordAttention,
  DecoupledHead,
  DetectionHead,
  ELAN,
  GhostBottleneck,
  GhostConv,
  HalvingPool,
  InvertedResidual,
  LELAN,
  LTM,
  LTMBi,
  PlainAnchorHead,
  RepConv,
  SPPCSPC,
  SPPF,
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
