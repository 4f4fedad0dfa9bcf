// ECA-Net: Efficient Channel Attention (Wang et al., 2020), written outside the library.
import * as tf from '@tensorflow/tfjs';
import { Block, type BlockArgs, type Feature, ops, option, type Scope } from 'tfjs-detection-layers';

export interface EcaArgs extends BlockArgs {
  kernelSize?: number;
}

export class Eca extends Block<EcaArgs> {
  static readonly className = 'ExampleEca';

  constructor(args: EcaArgs = {}) {
    super(args, { kernelSize: option.odd().default(3) });
  }

  protected forward(scope: Scope, [x]: Feature[]): Feature {
    // The channel means, laid out as a column that a convolution can slide along.
    const column = ops.reshape(ops.mean(x, 'height', 'width'), x.channels, 1, 1);
    const gate = scope.conv(column, { filters: 1, kernelSize: [this.options.kernelSize, 1], activation: 'sigmoid' });
    return ops.multiply(x, ops.reshape(gate, 1, 1, x.channels));
  }
}

tf.serialization.registerClass(Eca);
