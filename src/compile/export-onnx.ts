import type * as tf from '@tensorflow/tfjs';
import { sizeOf } from '../boxes/box.js';
import { describeDetector, forInference, imageSizeOption } from '../models/detector-info.js';
import { option, type OptionsOf, resolveOptions } from '../support/options.js';
import { decodeMaps, lowerTable } from '../targets/onnx/decode.js';
import { OnnxGraph } from '../targets/onnx/onnx-graph.js';
import { checkWeights } from '../weights/model-weights.js';
import { inferenceGraph } from './trace.js';

export const exportOnnxOptions = {
  imageSize: imageSizeOption.help("The input's side, or [height, width]."),
  dynamicBatch: option.boolean().default(false).help('Leaves the batch size open. Otherwise it is 1.'),
};

/**
 * The options of `exportOnnx`.
 * @interface
 */
export type ExportOnnxOptions = OptionsOf<typeof exportOnnxOptions>;

/** A detector as an ONNX model, with the input `images` (NCHW, RGB in [0, 1]) and the decoded rows as its output. */
export async function exportOnnx(model: tf.LayersModel, options: ExportOnnxOptions = {}): Promise<Uint8Array> {
  const info = describeDetector(model);
  const { imageSize, dynamicBatch } = resolveOptions('exportOnnx', options, exportOnnxOptions, { info });
  await checkWeights('exportOnnx', model);
  const { height, width } = sizeOf(imageSize);
  const { network, levels } = forInference(model, info);
  const { input, outputs } = await inferenceGraph(network, [1, height, width, 3]);

  const layout = info.head.export(levels);
  const maps = levels.flatMap((level, index) =>
    decodeMaps(outputs[index], level, (box, scoreLogits) => layout.fields(box, scoreLogits, level)),
  );
  const graph = new OnnxGraph();
  const table = lowerTable(graph, maps, new Map([[input, 'images']]), layout);
  const output = layout.finish?.(graph, table) ?? table;
  const batch = dynamicBatch ? 'batch' : 1;
  return graph.model(
    { name: 'images', shape: [batch, 3, height, width] },
    { ...output, shape: [batch, ...output.shape] },
    layout.metadata({ ...info, imageSize, isDynamic: dynamicBatch }),
  );
}
