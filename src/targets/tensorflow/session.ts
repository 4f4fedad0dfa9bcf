import type * as tf from '@tensorflow/tfjs';
import { Unsupported } from '../../graph/unsupported.js';
import { messageOf } from '../../support/errors.js';
import { currentHost, type Host } from '../../support/host.js';
import { type GraphDef, SERVING_TAG } from './graph-def.js';
import { nativeBackend } from './native.js';

/** One way into a graph: the nodes to feed, those to fetch, and a barrier for its effects on variables. */
export interface Entry {
  feeds: string[];
  fetches: string[];
  barrier: string;
}

export function requireHost(): Host {
  const host = currentHost();
  if (!host)
    throw new Unsupported("TensorFlow loads graphs only from files, so import 'tfjs-detection-layers/node' first");
  return host;
}

/** A graph loaded into TensorFlow's own executor. Its variables live until it is disposed. */
export class Session {
  private readonly backend = nativeBackend();
  private readonly id: number;

  constructor(graph: GraphDef) {
    try {
      this.id = requireHost().withTemporaryFile('saved_model.pb', graph.savedModel(), (folder) =>
        this.backend.loadSavedModelMetaGraph(folder, SERVING_TAG),
      );
    } catch (cause) {
      if (!('syscall' in Object(cause))) throw cause;
      throw new Unsupported(
        `TensorFlow loads graphs only from files, and the temporary folder cannot be written (${messageOf(cause)})`,
      );
    }
  }

  run({ feeds, fetches, barrier }: Entry, inputs: readonly tf.Tensor[]): tf.Tensor[] {
    const outputs = this.backend.runSavedModel(
      this.id,
      inputs,
      feeds.map((name) => ({ name: `${name}:0` })),
      [...fetches, `${barrier}:0`],
    );
    outputs.pop()!.dispose();
    return outputs;
  }

  dispose(): void {
    this.backend.deleteSavedModel(this.id);
  }
}
