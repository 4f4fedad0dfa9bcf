// A layer's options are read from a few of its modules. A user may have changed any other, with no trace in the weights.
import type * as tf from '@tensorflow/tfjs';
import type { Feature } from '../../graph/feature.js';
import { activate } from '../../graph/primitives/activations.js';
import { batchNorm } from '../../graph/primitives/batch-norm.js';
import { conv } from '../../graph/primitives/conv.js';
import { weightOf } from '../../graph/primitives/sources.js';
import { isBlock } from '../../layers/block.js';
import { traceAsWired } from '../../models/walk.js';
import { show } from '../../support/options.js';
import { activationOf } from './blocks.js';
import type { TorchModule } from './module.js';

/** Refuses a file in which a convolution strides, pads or is activated otherwise than the one that takes its kernel. */
export function checkConvolutions(
  model: tf.LayersModel,
  keys: ReadonlyMap<tf.LayerVariable, string>,
  torchModel: TorchModule,
): void {
  for (const layer of model.layers.filter(isBlock)) {
    const { features } = traceAsWired(layer);
    const readerOf = (feature: Feature): Feature | undefined => features.find(({ inputs }) => inputs[0] === feature);
    for (const node of features.filter((feature) => feature.is(conv))) {
      const path = keys.get(weightOf(node.inputs[1])!)!.split('.');
      const [unit, theirs] = [-2, -1].map((end) => torchModel.at(path.slice(0, end).join('.')));
      const next = readerOf(node);
      const afterNorm = next?.is(batchNorm) ? readerOf(next) : undefined;
      const comparisons = {
        stride: [theirs.side('stride'), node.attributes.stride],
        padding: [theirs.side('padding'), node.attributes.padding[0][0]],
        dilation: [theirs.side('dilation'), 1],
        'padding mode': [theirs.get('padding_mode') ?? 'zeros', 'zeros'],
        activation: [
          unit.children.has('act') ? activationOf(unit) : 'linear',
          afterNorm?.is(activate) ? afterNorm.attributes.activation : 'linear',
        ],
      };
      for (const [name, [found, needed]] of Object.entries(comparisons))
        if (found !== needed)
          throw theirs.error(`has the ${name} ${show(found)}, where its block needs ${show(needed)}`);
    }
  }
}
