// Checks a model's description before TensorFlow.js builds it, for the faults that it would not survive.
import type * as tf from '@tensorflow/tfjs';
import { FileError } from '../support/errors.js';
import { largest } from '../support/numbers.js';

type Spec = tf.io.WeightsManifestEntry;

interface LayerEntry {
  name?: string;
  class_name?: string;
  config?: Record<string, unknown> & { layers?: LayerEntry[] };
  /** For each use of the layer, its inputs: which use of which layer. */
  inbound_nodes?: [layer: string, use: number][][];
}

/** Layers are built before their weights are compared, so one wrong digit could ask for gigabytes. */
function checkSizes(config: Record<string, unknown>, specs: readonly Spec[]): void {
  const own = specs.filter(({ name }) => name.startsWith(`${config.name}/`));
  const limit = 2 * Math.max(64, own.length, largest(own.flatMap(({ shape }) => shape)));
  // A narrowed layer's options are those that it was made with. Its overrides state the shapes of its weights.
  const shapes: number[][] | undefined = Object(config.width_overrides).weights?.map(({ shape }: Spec) => shape);
  const sizes = shapes ? { depth: config.depth, filters: largest(shapes.flat()) } : config;
  for (const [key, value] of Object.entries(sizes)) {
    if (/(filters|units|classes|depth|ratio|kernel_size)$/.test(key) && Number(value) > limit)
      throw new FileError(`the layer ${config.name} has ${key} ${value}, but not the weights for that`);
  }
}

/** TensorFlow.js waits for ever for an input that no layer gives. */
function checkWiring(layers: readonly LayerEntry[]): void {
  // Counts each layer's outputs that are ready. An input or a nested model starts with one.
  const uses = new Map(
    layers.map(({ name, class_name: kind }) => [
      name,
      Number(/^(InputLayer|Model|Functional|Sequential)$/.test(kind!)),
    ]),
  );
  if (uses.size < layers.length) throw new FileError('two of its layers have the same name');

  let waiting = layers.flatMap(({ name, inbound_nodes: nodes = [] }) =>
    nodes.filter(({ length }) => length > 0).map((inputs) => ({ name, inputs })),
  );
  while (waiting.length > 0) {
    const blocked = waiting.filter(({ name, inputs }) => {
      const isReady = inputs.every(([layer, use]) => use < uses.get(layer)!);
      if (isReady) uses.set(name, uses.get(name)! + 1);
      return !isReady;
    });
    if (blocked.length === waiting.length)
      throw new FileError(`the layer ${blocked[0].name} reads an input that no layer gives`);
    waiting = blocked;
  }
}

export function checkTopology(node: unknown, specs: readonly Spec[]): void {
  if (typeof node !== 'object' || node === null) return;
  const { class_name: kind, config } = node as LayerEntry;
  if (config && String(kind).startsWith('Detection')) checkSizes(config, specs);
  if (config?.layers && kind !== 'Sequential') checkWiring(config.layers);
  for (const child of Object.values(node)) checkTopology(child, specs);
}
