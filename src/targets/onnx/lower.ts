// An optimised graph's primitives as ONNX nodes, in NCHW.
import { AXIS_INDEX, type ConvOperation, type Feature, type Padding, type Weight } from '../../graph/feature.js';
import { valuesOf } from '../../graph/passes/constant.js';
import { type Activation, LEAKY_SLOPE } from '../../graph/primitives/activations.js';
import { samePadding } from '../../graph/shapes.js';
import { range } from '../../support/numbers.js';
import { transpose } from '../../weights/layout.js';
import { Float } from '../protobuf.js';
import type { OnnxGraph } from './onnx-graph.js';

const AXES = { channels: 1, height: 2, width: 3 };
const TO_NHWC = [0, 2, 3, 1];
const TO_NCHW = [0, 3, 1, 2];

const pads = ([[top, bottom], [left, right]]: Padding): number[] => [top, left, bottom, right];

function transposed(graph: OnnxGraph, weight: Weight, shape: readonly number[], order: number[]): string {
  const turned = transpose({ shape, values: valuesOf(weight) }, order);
  return graph.floats(turned.shape, turned.values);
}

function activate(graph: OnnxGraph, x: string, activation: Activation): string {
  const gated = (gate: string): string => graph.node('Mul', [x, gate]);
  const lowerings: Record<Activation, () => string> = {
    linear: () => x,
    relu: () => graph.node('Relu', [x]),
    relu6: () => graph.node('Clip', [x, graph.floats([], [0]), graph.floats([], [6])]),
    leakyRelu: () => graph.node('LeakyRelu', [x], { alpha: new Float(LEAKY_SLOPE) }),
    sigmoid: () => graph.node('Sigmoid', [x]),
    tanh: () => graph.node('Tanh', [x]),
    silu: () => gated(graph.node('Sigmoid', [x])),
    hardSigmoid: () => graph.node('HardSigmoid', [x], { alpha: new Float(1 / 6), beta: new Float(0.5) }),
    hardSwish: () => gated(lowerings.hardSigmoid()),
  };
  return lowerings[activation]();
}

function convolve(graph: OnnxGraph, x: string, conv: ConvOperation, filters: number): string {
  const { kernel, bias, depthwise, stride, padding, activation } = conv;
  const [height, width, channels] = kernel.shape;
  const perGroup = depthwise ? 1 : channels;
  const inputs = [x, transposed(graph, kernel, [height, width, perGroup, filters], [3, 2, 0, 1])];
  if (bias) inputs.push(graph.floats([filters], valuesOf(bias)));
  const attributes = {
    kernel_shape: [height, width],
    strides: [stride, stride],
    pads: pads(padding),
    group: channels / perGroup,
  };
  return activate(graph, graph.node('Conv', inputs, attributes), activation);
}

function resize(graph: OnnxGraph, x: string, from: readonly number[], to: readonly number[]): string {
  const scales = [1, 2].map((axis) => to[axis] / from[axis]);
  if (scales.every(Number.isInteger)) {
    const attributes = { mode: 'nearest', coordinate_transformation_mode: 'asymmetric', nearest_mode: 'floor' };
    return graph.node('Resize', [x, '', graph.floats([4], [1, 1, ...scales])], attributes);
  }
  // A fractional scale would be rounded, so the positions are listed.
  return [1, 2].reduce((y, axis) => {
    const positions = range(to[axis]).map((index) => Math.floor((index * from[axis]) / to[axis]));
    return graph.node('Gather', [y, graph.integers(positions)], { axis: axis + 1 });
  }, x);
}

export function lowerFeature(graph: OnnxGraph, feature: Feature, inputs: string[]): string {
  const { operation } = feature;
  const shape = feature.shape as readonly number[];
  const [x] = inputs;
  switch (operation.kind) {
    case 'input':
    case 'batchNorm':
      throw new Error(`An optimised graph has no ${operation.kind} step to lower.`);
    case 'vector':
      return transposed(graph, operation.weight, shape, TO_NCHW);
    case 'conv':
      return convolve(graph, x, operation, feature.channels);
    case 'activate':
      return activate(graph, x, operation.activation);
    case 'add':
    case 'multiply':
      return graph.node(operation.kind === 'add' ? 'Add' : 'Mul', inputs);
    case 'shares': {
      const total = graph.node('ReduceSum', [x, graph.integers([AXES.channels])]);
      return graph.node('Div', [x, graph.node('Add', [total, graph.floats([], [operation.epsilon])])]);
    }
    case 'softmax':
      return graph.node('Softmax', [x], { axis: AXES.channels });
    case 'mean':
    case 'max':
      return graph.node(operation.kind === 'mean' ? 'ReduceMean' : 'ReduceMax', [x], {
        axes: operation.axes.map((axis) => AXES[axis]),
      });
    case 'maxPool': {
      const { size, stride, pad } = operation;
      const padding = pad === 'same' ? pads(samePadding(feature.inputs[0].shape, [size, size], stride)) : [0, 0, 0, 0];
      return graph.node('MaxPool', [x], { kernel_shape: [size, size], strides: [stride, stride], pads: padding });
    }
    case 'concat':
      return graph.node('Concat', inputs, { axis: AXES[operation.axis] });
    case 'slice':
      return graph.slice(
        x,
        AXES[operation.axis],
        operation.start!,
        operation.start! + shape[AXIS_INDEX[operation.axis]],
      );
    case 'resize':
      return resize(graph, x, feature.inputs[0].shape as readonly number[], shape);
    case 'reshape':
      return graph.transpose(graph.reshape(graph.transpose(x, TO_NHWC), shape.slice(1)), TO_NCHW);
  }
}
