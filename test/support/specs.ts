import fc from 'fast-check';
import { withoutIdle } from '../../src/models/idle-options.js';

/** Any narrow model that `createModel` accepts. */
export const anySpec = fc
  .record({
    classes: fc.integer({ min: 1, max: 5 }),
    base: fc.constantFrom('yolov7', 'tiny', 'x'),
    width: fc.constantFrom(0.02, 0.05),
    ghostBackboneElan: fc.boolean(),
    ghostBackboneTransition: fc.boolean(),
    ghostNeckElan: fc.constantFrom(false, true, 'both'),
    ghostNeckTransition: fc.boolean(),
    attention: fc.constantFrom('none', 'cbam', 'coordinate', 'se'),
    attentionLevels: fc.subarray(['p3', 'p4', 'p5'], { minLength: 1 }),
    fusion: fc.constantFrom('concat', 'weighted', 'bifpn'),
    bifpnRepeats: fc.integer({ min: 1, max: 2 }),
    seed: fc.nat(),
  })
  .map((spec) =>
    withoutIdle({ ...spec, ghostBackboneTransition: spec.ghostBackboneTransition && spec.base !== 'tiny' }),
  );
