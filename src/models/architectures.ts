// The three YOLOv7 layouts at full width. Lists run from the finest level to the coarsest.
import type { Activation } from '../graph/primitives/activations.js';
import type { Anchors } from '../heads/anchor/detection-head.js';

export type ElanWidths = readonly [hidden: number, stack: number, out: number];

export interface Architecture {
  activation: Activation;
  stem: readonly (readonly [filters: number, strides: number])[];
  elanDepth: number;
  backboneBranches: number;
  neckBranches: number;
  /** P2 to P5. */
  backbone: readonly ElanWidths[];
  /** 'plain' is a max-pool in the backbone and a convolution in the neck. */
  downsampling: 'transition' | 'plain';
  spp: { kind: 'sppcspc' | 'tiny'; filters: number };
  /** P3 to P5. Each level has one size of ELAN, whichever pass it belongs to. */
  neck: readonly ElanWidths[];
  /** The last 3×3 convolution of each level, which is twice as wide as the neck. */
  output: 'repConv' | 'conv';
  anchors: readonly Anchors[];
}

// prettier-ignore
const P5_ANCHORS = [
  [[12, 16], [19, 36], [40, 28]],
  [[36, 75], [76, 55], [72, 146]],
  [[142, 110], [192, 243], [459, 401]],
];

// prettier-ignore
export const architectures = {
  yolov7: {
    activation: 'silu',
    stem: [[32, 1], [64, 2], [64, 1], [128, 2]],
    elanDepth: 4,
    backboneBranches: 4,
    neckBranches: 6,
    backbone: [[64, 64, 256], [128, 128, 512], [256, 256, 1024], [256, 256, 1024]],
    downsampling: 'transition',
    spp: { kind: 'sppcspc', filters: 512 },
    neck: [[128, 64, 128], [256, 128, 256], [512, 256, 512]],
    output: 'repConv',
    anchors: P5_ANCHORS,
  },
  tiny: {
    activation: 'leakyRelu',
    stem: [[32, 2], [64, 2]],
    elanDepth: 2,
    backboneBranches: 4,
    neckBranches: 4,
    backbone: [[32, 32, 64], [64, 64, 128], [128, 128, 256], [256, 256, 512]],
    downsampling: 'plain',
    spp: { kind: 'tiny', filters: 256 },
    neck: [[32, 32, 64], [64, 64, 128], [128, 128, 256]],
    output: 'conv',
    anchors: [
      [[10, 13], [16, 30], [33, 23]],
      [[30, 61], [62, 45], [59, 119]],
      [[116, 90], [156, 198], [373, 326]],
    ],
  },
  x: {
    activation: 'silu',
    stem: [[40, 1], [80, 2], [80, 1], [160, 2]],
    elanDepth: 6,
    backboneBranches: 5,
    neckBranches: 5,
    backbone: [[64, 64, 320], [128, 128, 640], [256, 256, 1280], [256, 256, 1280]],
    downsampling: 'transition',
    spp: { kind: 'sppcspc', filters: 640 },
    neck: [[128, 128, 160], [256, 256, 320], [512, 512, 640]],
    output: 'conv',
    anchors: P5_ANCHORS,
  },
} satisfies Record<string, Architecture>;
