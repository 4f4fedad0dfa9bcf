// The layers that some wiring would make, without their weights. Comparing two plans shows how two networks differ.
import * as tf from '@tensorflow/tfjs';
import { nodesOf } from '../graph/feature.js';
import { inputFeature } from '../graph/primitives/sources.js';
import { isBlock } from '../layers/block.js';
import { type AddLayer, connect } from '../layers/wiring.js';
import { buildModel } from '../models/create-model.js';
import type { ModelSpec } from '../models/spec.js';
import { OptionError } from '../support/errors.js';

type Layer = tf.layers.Layer;

export type LayerArgs = Record<string, unknown>;

export interface PlannedLayer {
  name: string;
  create(args: LayerArgs): Layer;
  args: LayerArgs;
  /** Not built. */
  layer: Layer;
  /** The names of the layers that it reads. */
  inputs: string[];
  inputShapes: tf.Shape[];
}

/** Has another layer's name and output shape. */
class StandIn extends tf.layers.Layer {
  constructor(private readonly layer: Layer) {
    super({ name: layer.name });
  }

  override computeOutputShape(inputShape: tf.Shape | tf.Shape[]): tf.Shape | tf.Shape[] {
    return this.layer.computeOutputShape(inputShape);
  }
}

/** In the order in which `wire` adds them. */
export function planOf(wire: (add: AddLayer) => unknown): PlannedLayer[] {
  const plan: PlannedLayer[] = [];
  wire((create, args, given) => {
    const layer = create(args);
    const tensors = [given].flat();
    plan.push({
      name: args.name,
      create: create as PlannedLayer['create'],
      args: args as LayerArgs,
      layer,
      inputs: tensors.map(({ sourceLayer }) => sourceLayer.name),
      inputShapes: tensors.map(({ shape }) => shape),
    });
    return connect(new StandIn(layer), given);
  });
  return plan;
}

export const planOfSpec = (spec: ModelSpec): PlannedLayer[] => planOf((add) => buildModel(spec, add));

/** Equal for two layers that compute the same from weights of the same names. Undefined if it cannot take such inputs. */
export function signatureOf(create: () => Layer, inputShapes: readonly tf.Shape[]): string | undefined {
  try {
    const layer = create();
    if (!isBlock(layer)) return layer.getClassName();
    const paths: string[] = [];
    const nodes = nodesOf([layer.trace(inputShapes.map(inputFeature), ({ path }) => paths.push(path))]);
    const graph = nodes.map(({ primitive, attributes, shape, inputs }) => [
      primitive.name,
      attributes,
      shape,
      inputs.map((input) => nodes.indexOf(input)),
    ]);
    return JSON.stringify([layer.getClassName(), paths, graph]);
  } catch (error) {
    if (error instanceof OptionError) return undefined;
    throw error;
  }
}
