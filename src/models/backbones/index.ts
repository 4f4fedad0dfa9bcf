import { efficientNetB0 } from './efficient-net.js';
import { mobileNetV3Large } from './mobile-net-v3.js';

/** The backbones that can stand in for any family's own, by their names in a spec. */
export const backbones = { mobileNetV3Large, efficientNetB0 };
