import * as tf from '@tensorflow/tfjs';
import type { Graph } from '../../compile/trace.js';
import { rewrite } from '../../graph/passes/rewrite.js';
import type { Executable } from '../executable.js';
import { lowerToOps } from '../portable/op-by-op.js';
import { nativeBackend } from './native.js';
import { Recorder, type Recording } from './recorder.js';
import { splitLargeKernels } from './split-kernels.js';

function record(graph: Graph): Recording {
  // As variables, the weights are held once. TensorFlow's optimiser would copy constants several times.
  const eager = lowerToOps(graph);
  try {
    return Recorder.record({ weights: eager.variables }, (recorder) => {
      const input = tf.zeros([...graph.input.shape] as number[]);
      recorder.phase([input], () => eager.run(input));
    });
  } finally {
    eager.dispose();
  }
}

export function lowerToTensorflow(graph: Graph): Executable {
  const outputs = nativeBackend().isUsingGpuDevice ? graph.outputs : rewrite(graph.outputs, splitLargeKernels);
  const { session, entries } = record({ ...graph, outputs });
  return { run: (input) => session.run(entries[0], [input]), dispose: () => session.dispose() };
}
