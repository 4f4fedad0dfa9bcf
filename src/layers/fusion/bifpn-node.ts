// One node of EfficientDet's BiFPN (Tan et al., 2020).
import type { Feature } from '../../graph/feature.js';
import * as ops from '../../graph/ops.js';
import type { Activation } from '../../graph/primitives/activations.js';
import { option } from '../../support/options.js';
import { Block, type BlockArgs } from '../block.js';
import { activationRule } from '../conv/conv-bn-act.js';
import type { Scope } from '../scope.js';
import { fuse, FUSION_EPSILON } from './weighted-fusion.js';

export interface BiFPNNodeArgs extends BlockArgs {
  /** How the last input, which comes from the neighbouring level, is brought to the size of the others. */
  resample: 'up' | 'down';
  epsilon?: number;
  activation?: Activation;
}

export class BiFPNNode extends Block<BiFPNNodeArgs> {
  static readonly className: string = 'DetectionBiFPNNode';
  protected override readonly inputCount = [2, Infinity] as const;

  constructor(args: BiFPNNodeArgs) {
    super(args, {
      resample: option.oneOf(['up', 'down']),
      epsilon: option.positive().default(FUSION_EPSILON),
      activation: activationRule,
    });
  }

  protected forward(scope: Scope, inputs: Feature[]): Feature {
    const { resample, epsilon, activation } = this.options;
    const { height, width, channels } = inputs[0];
    const neighbour = inputs[inputs.length - 1];
    const resampled = resample === 'up' ? ops.resize(neighbour, height, width) : ops.maxPool(neighbour, 3, 2);
    const fused = fuse(scope.at('fusion'), [...inputs.slice(0, -1), resampled], { mode: 'add', epsilon });
    const spread = scope.at('depthwise').depthwiseConv(ops.activate(fused, activation), { kernelSize: 3 });
    return scope.at('pointwise').conv(spread, { filters: channels, bias: true, batchNorm: scope.at('bn') });
  }
}

export const bifpnNode = (args: BiFPNNodeArgs): BiFPNNode => new BiFPNNode(args);
