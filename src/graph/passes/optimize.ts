// The rewrites that prepare a graph for inference. They are the same for every target.
import type { Graph } from '../../compile/trace.js';
import { getOrInsert } from '../../support/collections.js';
import { type ConvOperation, Feature } from '../feature.js';
import * as ops from '../ops.js';
import { centredPadding, convFeature, vectorFeature } from '../shapes.js';
import { constant, valuesOf } from './constant.js';
import {
  afterScale,
  afterShift,
  identityConv,
  type PerChannel,
  perChannel,
  plusPointwise,
  thenAffine,
  thenNorm,
} from './conv-algebra.js';
import { freeze } from './freeze.js';
import { rewrite, type RewriteRule } from './rewrite.js';

type SoleUse = Parameters<RewriteRule>[1];

/** A convolution that later steps can be folded into: it has no activation, and nothing else reads it. */
function openConv(feature: Feature, soleUse: SoleUse): ConvOperation | undefined {
  const { operation } = feature;
  return operation.kind === 'conv' && operation.activation === 'linear' && soleUse(feature) ? operation : undefined;
}

/** Takes apart a sum or product of a map and a per-channel constant. */
function withVector(feature: Feature, kind: 'add' | 'multiply'): { x: Feature; vector: PerChannel } | undefined {
  if (feature.operation.kind !== kind) return undefined;
  const [x, other] = feature.inputs[0].operation.kind === 'vector' ? feature.inputs.toReversed() : feature.inputs;
  if (other.operation.kind !== 'vector' || x.channels !== feature.channels) return undefined;
  return valuesOf(other.operation.weight).length === other.channels
    ? { x, vector: perChannel(other.operation.weight) }
    : undefined;
}

const foldBatchNorm: RewriteRule = ({ operation, inputs: [x] }, soleUse) => {
  if (operation.kind === 'conv' && operation.norm) return convFeature(x, thenNorm(operation, operation.norm));
  if (operation.kind !== 'batchNorm') return undefined;
  const conv = openConv(x, soleUse);
  return convFeature(conv ? x.inputs[0] : x, thenNorm(conv ?? identityConv(x.channels), operation.norm));
};

/** The head's implicit product, and any other constant scale or shift after a convolution. */
const foldAfterConv: RewriteRule = (feature, soleUse) => {
  const [scaled, shifted] = [withVector(feature, 'multiply'), withVector(feature, 'add')];
  const x = (scaled ?? shifted)?.x;
  const conv = x && openConv(x, soleUse);
  return conv && convFeature(x.inputs[0], thenAffine(conv, scaled?.vector ?? (() => 1), shifted?.vector ?? (() => 0)));
};

/** Moves a weighted concat's shares after it, where the convolutions that read it can take them. */
const hoistScales: RewriteRule = ({ operation, inputs }) => {
  if (operation.kind !== 'concat' || operation.axis !== 'channels') return undefined;
  const parts = inputs.map((input) => withVector(input, 'multiply'));
  if (!parts.every((part) => part !== undefined)) return undefined;
  const scales = Float32Array.from(
    parts.flatMap(({ x, vector }) => Array.from({ length: x.channels }, (_, channel) => vector(channel))),
  );
  return ops.multiply(ops.concat(parts.map(({ x }) => x)), vectorFeature(constant([scales.length], scales)));
};

/** Fusion shares and the head's implicit sum, before a convolution. */
const foldBeforeConv: RewriteRule = ({ operation: conv, inputs }) => {
  if (conv.kind !== 'conv') return undefined;
  const scaled = withVector(inputs[0], 'multiply');
  if (scaled) return convFeature(scaled.x, afterScale(conv, scaled.vector));
  const shifted = !conv.depthwise && !conv.padding.flat().some(Boolean) && withVector(inputs[0], 'add');
  return shifted ? convFeature(shifted.x, afterShift(conv, shifted.vector)) : undefined;
};

/** RepConv: a 1×1 or identity branch joins the centre of the 3×3 kernel. */
const mergeBranches: RewriteRule = ({ operation, inputs }, soleUse) => {
  if (operation.kind !== 'add') return undefined;
  const [wide, point] = inputs.map((input) => openConv(input, soleUse));
  if (!wide || !point || wide.depthwise || wide.stride !== point.stride) return undefined;
  const isCentred = ({ kernel: { shape }, padding }: ConvOperation): boolean =>
    (shape[0] * shape[1]) % 2 === 1 && String(padding) === String(centredPadding(shape));
  const [a, b] = inputs;
  const fits =
    a.inputs[0] === b.inputs[0] && a.channels === b.channels && point.kernel.shape[0] * point.kernel.shape[1] === 1;
  return fits && isCentred(wide) && isCentred(point) ? convFeature(a.inputs[0], plusPointwise(wide, point)) : undefined;
};

const fuseActivation: RewriteRule = ({ operation, inputs: [x] }, soleUse) => {
  if (operation.kind !== 'activate') return undefined;
  const conv = openConv(x, soleUse);
  return conv && convFeature(x.inputs[0], { ...conv, activation: operation.activation });
};

/** A 9×9 max-pool is a 5×5 pool of a 5×5 pool, so pools 5, 9 and 13 become a chain of three small ones. */
function cascadePools(): RewriteRule {
  const step = 5;
  const pools = new Map<Feature, Map<number, Feature>>();
  const pool = (x: Feature, size: number): Feature => {
    const known = getOrInsert(pools, x, () => new Map());
    return getOrInsert(known, size, () =>
      size > step ? ops.maxPool(pool(x, size - step + 1), step) : ops.maxPool(x, size),
    );
  };
  return ({ operation, inputs: [x] }) =>
    operation.kind === 'maxPool' && operation.pad === 'same' && operation.stride === 1 && operation.size % 2 === 1
      ? pool(x, operation.size)
      : undefined;
}

/** The graph for inference, with the weights as they are now. It has no batch norm left. */
export async function optimize(graph: Graph): Promise<Graph> {
  const frozen = await freeze(graph.outputs);
  const rules = [
    foldBatchNorm,
    foldAfterConv,
    hoistScales,
    foldBeforeConv,
    mergeBranches,
    fuseActivation,
    cascadePools(),
  ];
  return { ...graph, outputs: rewrite(frozen, ...rules) };
}
