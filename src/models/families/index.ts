import { yolo11, yolo26, yolov5, yolov5u, yolov8 } from './csp.js';
import type { Family } from './family.js';
import { yolov7, yolov7Tiny, yolov7x } from './yolov7.js';

/** By the `base` of a spec. */
export const families = { yolov7, tiny: yolov7Tiny, x: yolov7x, yolov5, yolov5u, yolov8, yolo11, yolo26 };

export type FamilyName = keyof typeof families;

export const DEFAULT_BASE = 'yolov7';

/** The family of a spec, given or stored. A model that the user wired has no spec, and counts as the default base. */
export function familyOf(spec: { base?: unknown } | undefined): Family {
  const base = String(spec?.base);
  return families[Object.hasOwn(families, base) ? (base as FamilyName) : DEFAULT_BASE];
}
