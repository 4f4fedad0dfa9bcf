// A second kind of head, to show that the seam carries one. It has no anchors and no objectness: each cell gives its
// distances to a box's sides as means over bins. Its second output is for the loss alone.
import * as tf from '@tensorflow/tfjs';
import { Block, connect, convBnAct, ops, option } from 'tfjs-detection-layers';
import { minus, over, plus, sum, times } from '../../src/graph/primitives/arithmetic.js';
import { softmax } from '../../src/graph/primitives/reductions.js';
import { computedConstant } from '../../src/graph/primitives/sources.js';
import { completeIou } from '../../src/heads/ciou.js';
import { sigmoid } from '../../src/support/numbers.js';

export const BINS = 16;

class PointHead extends Block {
  static className = 'PointHead';

  constructor(args) {
    super(args, { classes: option.integer(), stride: option.integer(), auxiliary: option.boolean() });
  }

  forward(scope, [x]) {
    const branch = (name, filters, bias) =>
      scope.at(`${name}_out`).conv(ops.activate(scope.at(name).conv(x, { filters: 8 }), 'silu'), { filters, bias });
    return ops.concat([
      branch('box', 4 * BINS, (channel) => -(channel % BINS) / 2),
      branch('class', this.options.classes, () => -3),
    ]);
  }
}

function box({ logits, cell, stride }) {
  const bins = computedConstant([1, 1, 1, BINS], (bin) => bin);
  const distance = (side) =>
    sum.apply([times(softmax.apply([ops.slice(logits, side * BINS, BINS)]), bins)], { axes: [3] });
  const [before, after] = [0, 2].map((side) => ops.concat([distance(side), distance(side + 1)]));
  const centre = plus(plus(cell, 0.5), over(minus(after, before), 2));
  return times(ops.concat([centre, plus(before, after)]), stride);
}

const scores = (logits) => ops.activate(logits, 'sigmoid');

/** The cell under a box's centre is its one positive. */
function loss(outputs, { targets, epoch, epochs }, { overlapGain }) {
  const terms = { box: 0, cls: 0, late: epoch / epochs };
  const gradients = outputs.map((output) => {
    const { logits, level } = output;
    const [gradient, wanted] = [0, 1].map(() => new Float32Array(logits.length));
    targets.forEach((boxes, image) => {
      for (const {
        box: [x1, y1, x2, y2],
        classId,
      } of boxes) {
        const target = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1];
        const [column, row] = [0, 1].map((axis) => Math.floor(target[axis] / level.stride));
        const position = { image, prior: 0, row, column };
        const at = output.offsetOf(position);
        const ciou = completeIou([...output.box(position)], target);
        terms.box += overlapGain * (1 - ciou.value);
        output
          .boxGradient(position, ciou.gradient)
          .forEach((slope, field) => (gradient[at + field] -= overlapGain * slope));
        wanted[at + level.boxChannels + classId] = 1;
      }
    });
    logits.forEach((logit, at) => {
      if (at % output.fields < level.boxChannels) return;
      terms.cls -= Math.log(sigmoid(wanted[at] ? logit : -logit));
      gradient[at] = sigmoid(logit) - wanted[at];
    });
    return gradient;
  });
  return { terms, total: terms.box + terms.cls, gradients };
}

export const pointHead = {
  className: PointHead.className,
  wire: ({ levels, classCount, add }) =>
    levels.flatMap(({ name, seed, stride, input }) => {
      const x = input();
      return [true, false].map((auxiliary) =>
        add(
          (args) => new PointHead(args),
          {
            name: auxiliary ? `${name}_auxiliary` : name,
            seed: seed + Number(auxiliary),
            stride,
            classes: classCount,
            auxiliary,
          },
          x,
        ),
      );
    }),
  level(layer) {
    const { classes, stride, auxiliary } = layer.getConfig();
    const channels = { boxChannels: 4 * BINS, scoreChannels: classes, boundingChannels: classes };
    return { stride, auxiliary, priors: [[]], classCount: classes, learnsClasses: true, ...channels, box, scores };
  },
  selection: { iouThreshold: 1, multiLabel: true },
  lossOptions: { overlapGain: option.positive().default(5) },
  loss,
  export: {
    fields: (box, scoreLogits) => ops.concat([box, scores(scoreLogits)]),
    name: 'table',
    fieldsFirst: true,
    finish: (graph, { name, shape }) => ({ name: graph.node('Identity', [name], {}, 'output0'), shape }),
    metadata: () => ({ task: 'detect' }),
  },
};

/** Two classes, at strides 8 and 16. */
export function pointDetector() {
  const image = tf.input({ shape: [null, null, 3] });
  const fine = connect(convBnAct({ name: 'fine', filters: 8, kernelSize: 9, strides: 8, seed: 1 }), image);
  const coarse = connect(convBnAct({ name: 'coarse', filters: 8, kernelSize: 3, strides: 2, seed: 2 }), fine);
  const levels = [fine, coarse].map((x, index) => ({
    name: `head${index}`,
    seed: 10 * index,
    stride: 8 << index,
    input: () => x,
  }));
  const add = (create, args, x) => connect(create(args), x);
  return tf.model({ inputs: image, outputs: pointHead.wire({ levels, classCount: 2, spec: {}, add }) });
}
