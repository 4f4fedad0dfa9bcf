import { presets } from '../models/presets.js';
import type { Variant } from '../models/spec.js';

/** The ablations of both papers, as `variants` for `ablate`. */
export const studies = {
  gcb: { YOLOv7: presets.yolov7, 'GCB 1': presets.gcb1, 'GCB 2': presets.gcb2, GCB: presets.gcb },
  ltcb: {
    YOLOv7: presets.yolov7,
    'LTCB 1': presets.ltcb1,
    'LTCB 2': presets.ltcb2,
    'LTCB 3': presets.ltcb3,
    'LTCB 4': presets.ltcb4,
    'LTCB 5': presets.ltcb5,
    'LTCB 6': presets.ltcb6,
    'LTCB 7': presets.ltcb7,
    LTCB: presets.ltcb,
  },
} as const satisfies Record<string, Record<string, Variant>>;
