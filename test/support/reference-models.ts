import { presets } from 'tfjs-detection-layers';

/** The preset behind a name in the reference data, such as "yolov7-tiny" or "ltcb-model2". */
export const presetNamed = (name) => presets[name.replace(/-model|-yolov7/, '').replace('-tiny', 'Tiny')];
