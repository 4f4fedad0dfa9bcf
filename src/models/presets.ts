import type * as tf from '@tensorflow/tfjs';
import { createModel } from './create-model.js';
import { onTopOf } from './idle-options.js';
import type { ModelSpec, Variant } from './spec.js';

const ltcb1 = { ghostBackboneElan: true } as const;
const ltcb2 = { ...ltcb1, ghostBackboneTransition: true } as const;
const ltcb3 = { ...ltcb2, ghostNeckElan: true } as const;
const ltcb4 = { ...ltcb3, ghostNeckTransition: true } as const;
const ltcb5 = { ...ltcb4, attention: 'coordinate' } as const;
const ltcb = { ...ltcb5, fusion: 'weighted' } as const;
const ltcbNeck = { ...ltcb, ghostBackboneElan: false, ghostBackboneTransition: false } as const;
const gcb2 = { ...ltcb4, attention: 'cbam' } as const;
const yolov5l = { base: 'yolov5', size: 'l' } as const;

/** The three YOLOv7 sizes, every step of both papers' ablations, and their baselines. Spread one into `createModel`. */
export const presets = {
  yolov7: { base: 'yolov7' },
  yolov7Tiny: { base: 'tiny' },
  yolov7x: { base: 'x' },
  gcb1: ltcb4,
  gcb2,
  gcb: { ...gcb2, fusion: 'weighted' },
  ltcb1,
  ltcb2,
  ltcb3,
  ltcb4,
  ltcb5,
  ltcb6: { ...ltcbNeck, backbone: 'efficientNetB0' },
  ltcb7: { ...ltcbNeck, backbone: 'mobileNetV3Large' },
  ltcb,
  yolov5l,
  yolov8l: { base: 'yolov8', size: 'l' },
  // The papers do not say where these three have their changes. docs/models.md says how each placing was chosen.
  cbamYolov5: { ...yolov5l, attention: 'cbam', attentionReduction: 2, layerOptions: { p5_block: { repeats: 2 } } },
  yoloCbam: { ...yolov5l, attention: 'cbam' },
  ghostSeYolov5: { ...yolov5l, ...ltcb4, attention: 'se', attentionReduction: 16 },
} as const satisfies Record<string, Variant>;

/** The unchanged YOLOv7. */
export const yolov7 = (spec: ModelSpec): tf.LayersModel => createModel(onTopOf(presets.yolov7, spec));

/** YOLOv7-tiny. */
export const yolov7Tiny = (spec: ModelSpec): tf.LayersModel => createModel(onTopOf(presets.yolov7Tiny, spec));

/** YOLOv7-x. */
export const yolov7x = (spec: ModelSpec): tf.LayersModel => createModel(onTopOf(presets.yolov7x, spec));

/** YOLOv7 with GhostConv, CBAM and weighted concatenation. */
export const gcbYolov7 = (spec: ModelSpec): tf.LayersModel => createModel(onTopOf(presets.gcb, spec));

/** YOLOv7 with L-ELAN, L-TM, coordinate attention and weighted concatenation. */
export const ltcbYolov7 = (spec: ModelSpec): tf.LayersModel => createModel(onTopOf(presets.ltcb, spec));
