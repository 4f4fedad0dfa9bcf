import type * as tf from '@tensorflow/tfjs';
import { readMetadata } from '../models/metadata.js';

/** For each option of the spec, what its values are called. Defaults have no name. */
const NAMES: Record<string, Record<string, string>> = {
  base: { tiny: 'tiny', x: 'x' },
  backbone: { mobileNetV3Large: 'MobileNetV3-Large', efficientNetB0: 'EfficientNet-B0', custom: 'own backbone' },
  ghostBackboneElan: { true: 'backbone L-ELAN' },
  ghostBackboneTransition: { true: 'backbone L-TM' },
  ghostNeckElan: { true: 'neck L-ELAN', both: 'neck L-ELAN (two GhostConvs)' },
  ghostNeckTransition: { true: 'neck L-TM' },
  attention: { cbam: 'CBAM', coordinate: 'CA', se: 'SE', custom: 'own attention' },
  fusion: { weighted: 'weighted concat', bifpn: 'BiFPN' },
  neck: { custom: 'own neck' },
};

/** What sets a model apart from YOLOv7. */
export function modulesOf(model: tf.LayersModel): string[] {
  const { spec } = readMetadata(model);
  if (!spec) return ['own model'];
  return Object.entries(NAMES).flatMap(([key, names]) => names[String(spec[key])] ?? []);
}
