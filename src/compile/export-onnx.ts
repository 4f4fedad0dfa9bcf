import type * as tf from '@tensorflow/tfjs';
import { type Size, sizeOf } from '../boxes/box.js';
import { describeDetector, forInference, imageSizeOption } from '../models/detector-info.js';
import { OptionError } from '../support/errors.js';
import { option, type OptionsOf, resolveOptions } from '../support/options.js';
import { constantCells, countedCells, decodeMaps, lowerTable } from '../targets/onnx/decode.js';
import { OnnxGraph, type Port } from '../targets/onnx/onnx-graph.js';
import { withOpenSize } from '../targets/onnx/open-size.js';
import { checkWeights } from '../weights/model-weights.js';
import { inferenceGraph } from './trace.js';

export const exportOnnxOptions = {
  imageSize: imageSizeOption.help("The input's side, or [height, width]."),
  dynamicBatch: option.boolean().default(false).help('Leaves the batch size open. Otherwise it is 1.'),
  dynamicSize: option
    .boolean()
    .default(false)
    .help("Leaves the height and the width open, in multiples of the model's largest stride."),
};

const INPUT = 'images';

/**
 * The options of `exportOnnx`.
 * @interface
 */
export type ExportOnnxOptions = OptionsOf<typeof exportOnnxOptions>;

/** A detector as an ONNX model, with the input `images` (NCHW, RGB in [0, 1]) and the decoded rows as its output. */
export async function exportOnnx(model: tf.LayersModel, options: ExportOnnxOptions = {}): Promise<Uint8Array> {
  const info = describeDetector(model);
  const { imageSize, dynamicBatch, dynamicSize } = resolveOptions('exportOnnx', options, exportOnnxOptions, { info });
  if (dynamicSize && model.inputs[0].shape.slice(1, 3).some(Boolean))
    throw new OptionError(
      `exportOnnx: dynamicSize must be false, since the input of "${model.name}" has a fixed size.`,
    );
  await checkWeights('exportOnnx', model);
  const { network, levels } = forInference(model, info);
  const layout = info.head.export(levels);

  async function lowerAt({ height, width }: Size): Promise<{ graph: OnnxGraph; output: Port }> {
    const { input, outputs } = await inferenceGraph(network, [1, height, width, 3]);
    const graph = new OnnxGraph();
    const given = new Map([[input, INPUT]]);
    const maps = levels.flatMap((level, index) => {
      const cell = dynamicSize ? countedCells(graph, outputs[index], given) : constantCells(outputs[index]);
      return decodeMaps(outputs[index], cell, level, (box, scoreLogits) => layout.fields(box, scoreLogits, level));
    });
    const table = lowerTable(graph, maps, given, layout);
    if (dynamicSize) table.shape = table.shape.with(layout.fieldsFirst ? 1 : 0, 'anchors');
    return { graph, output: layout.finish?.(graph, table) ?? table };
  }

  const size = sizeOf(imageSize);
  const { graph, output } = await (dynamicSize ? withOpenSize(lowerAt, INPUT, info.stride) : lowerAt(size));
  const batch = dynamicBatch ? 'batch' : 1;
  return graph.model(
    { name: INPUT, shape: [batch, 3, ...(dynamicSize ? ['height', 'width'] : [size.height, size.width])] },
    { ...output, shape: [batch, ...output.shape] },
    layout.metadata({ ...info, imageSize, isDynamic: dynamicBatch || dynamicSize }),
  );
}
