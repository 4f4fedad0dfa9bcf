import * as tf from '@tensorflow/tfjs';
import { Block, connect, convBnAct, detectionHead, ops } from 'tfjs-detection-layers';

/** A user's `Block`. Its `activation` is a change of code, which its options do not show. */
export function ownBlock(activation = 'sigmoid', args = { seed: 1 }) {
  class Gate extends Block {
    static className = 'OwnGate';
    constructor(given) {
      super(given, {});
    }
    forward(scope, [x]) {
      return ops.multiply(x, scope.conv(x, { filters: 1, activation }));
    }
  }
  return new Gate(args);
}

/** A user's plain layer, which cannot be traced. `makeCode` is called for each instance, and gives what it computes. */
export function ownLayer(makeCode = () => (x) => tf.tanh(x)) {
  class Plain extends tf.layers.Layer {
    static className = 'OwnPlain';
    code = makeCode();
    build(shape) {
      this.scale = this.addWeight('scale', [shape.at(-1)], 'float32', tf.initializers.ones());
    }
    call(inputs) {
      return tf.tidy(() => this.code(tf.mul([inputs].flat()[0], this.scale.read())));
    }
  }
  return new Plain({});
}

/** A detector with generated names. It has `middle`, then two equal layers whose sum skips from `skipFrom`. */
export function ownDetector({ seed = 1, middle = [ownBlock(), ownLayer()], skipFrom = 0 } = {}) {
  const image = tf.input({ shape: [null, null, 3] });
  const stem = convBnAct({ filters: 4, kernelSize: 5, strides: 8, seed });
  const maps = [[stem, ...middle].reduce((x, layer) => connect(layer, x), image)];
  for (const index of [0, 1]) maps.push(connect(convBnAct({ filters: 4, seed: seed + index }), maps[index]));
  const sum = tf.layers.add().apply([maps[skipFrom], maps[2]]);
  const head = detectionHead({ classes: 2, stride: 8, anchors: [[14, 12]], seed });
  return tf.model({ inputs: image, outputs: connect(head, sum) });
}

/** Changes of a model that its layers' options do not show, and what the refusal says. */
export const hiddenChanges = [
  [() => ({ middle: [ownBlock('relu'), ownLayer()] }), /the code of OwnGate .* was "sigmoid", and is now "relu"/],
  [() => ({ middle: [ownBlock(), ownLayer(() => (x) => tf.sigmoid(x))] }), /the code of OwnPlain .* differs/],
  [() => ({ skipFrom: 1 }), /the wiring differs at Add/],
];

/** Layers that differ from build to build, or from call to call, with no change to their code. */
export const randomLayers = () => [
  ownBlock('sigmoid', {}),
  tf.layers.conv2d({ filters: 4, kernelSize: 1 }),
  ownLayer(() => {
    const factor = 1 + Math.random();
    return (x) => tf.mul(x, factor);
  }),
  ownLayer(() => (x) => tf.add(x, tf.randomUniform(x.shape))),
];
