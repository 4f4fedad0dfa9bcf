import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, sizeOf } from '../boxes/box.js';
import { BOX_FIELDS } from '../boxes/nms.js';
import type { Feature } from '../graph/feature.js';
import { describeDetector, type HeadLevel, imageSizeRule } from '../models/detector-info.js';
import { range, sum } from '../support/numbers.js';
import { option, readOptions } from '../support/options.js';
import { lowerToOnnx } from '../targets/onnx/lower.js';
import { OnnxGraph } from '../targets/onnx/onnx-graph.js';
import { checkWeights } from '../weights/model-weights.js';
import { inferenceGraph } from './trace.js';

/** The options of `exportOnnx`. */
export interface ExportOnnxOptions {
  /** Default: the size that the model was trained at, or 640 for a new one. */
  imageSize?: ImageSize;
  /** Leaves the batch size open. Default false: one image. */
  dynamicBatch?: boolean;
}

/** One head as rows of (centre x, centre y, width, height, objectness, classes...), by anchor, row and column. */
function decode(graph: OnnxGraph, logits: string, head: Feature, { anchors, stride }: HeadLevel): string {
  const fields = head.channels / anchors.length;
  const cells = head.height! * head.width!;
  const gates = graph.node('Sigmoid', [
    graph.transpose(graph.reshape(logits, [anchors.length, fields, cells]), [0, 1, 3, 2]),
  ]);

  const corners = range(cells).flatMap((cell) => [cell % head.width!, Math.floor(cell / head.width!)]);
  const offsets = graph.floats(
    [cells, 2],
    corners.map((corner) => (corner - 0.5) * stride),
  );
  const centre = graph.node('Add', [
    graph.node('Mul', [graph.slice(gates, 3, 0, 2), graph.floats([], [2 * stride])]),
    offsets,
  ]);
  const root = graph.slice(gates, 3, 2, 4);
  const size = graph.node('Mul', [
    graph.node('Mul', [root, root]),
    graph.floats(
      [anchors.length, 1, 2],
      anchors.flat().map((side) => 4 * side),
    ),
  ]);
  let scores = graph.slice(gates, 3, 4, fields);
  // A lone class is never trained, and the score is the objectness. Consumers multiply the two, so the class is 1.
  if (fields === BOX_FIELDS + 1) scores = graph.node('Max', [scores, graph.floats([2], [0, 1])]);
  return graph.reshape(graph.node('Concat', [centre, size, scores], { axis: 3 }), [anchors.length * cells, fields]);
}

/** A detector as an ONNX model, with the input `images` (NCHW, RGB in [0, 1]) and the decoded rows as `output`. */
export async function exportOnnx(model: tf.LayersModel, options: ExportOnnxOptions = {}): Promise<Uint8Array> {
  const info = describeDetector(model);
  const { imageSize, dynamicBatch } = readOptions<Required<ExportOnnxOptions>>('exportOnnx', options, {
    imageSize: imageSizeRule(info),
    dynamicBatch: option.boolean().default(false),
  });
  await checkWeights('exportOnnx', model);
  const { height, width } = sizeOf(imageSize);
  const { input, outputs } = await inferenceGraph(model, [1, height, width, 3]);

  const graph = new OnnxGraph();
  const names = lowerToOnnx(graph, outputs, new Map([[input, 'images']]));
  const levels = outputs.map((head, level) => decode(graph, names[level], head, info.levels[level]));
  graph.node('Concat', levels, { axis: 1 }, 'output');

  const batch = dynamicBatch ? 'batch' : 1;
  const rows = sum(outputs.map((head, level) => head.height! * head.width! * info.levels[level].anchors.length));
  return graph.model(
    { name: 'images', shape: [batch, 3, height, width] },
    { name: 'output', shape: [batch, rows, BOX_FIELDS + info.classes.length] },
    { names: JSON.stringify(info.classes), stride: String(info.stride) },
  );
}
