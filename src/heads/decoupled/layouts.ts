// The ONNX layouts that the consumers of Ultralytics' exports read.
import { sizeOf } from '../../boxes/box.js';
import { BOX_VALUES } from '../../boxes/nms.js';
import * as ops from '../../graph/ops.js';
import { minus, plus, times } from '../../graph/primitives/arithmetic.js';
import type { ExportedModel, ExportLayout } from '../head.js';
import { pythonBoolean, pythonNames } from '../python.js';

const MAX_DETECTIONS = 300;

const metadata = (
  { classes, stride, imageSize, isDynamic }: ExportedModel,
  isEndToEnd: boolean,
): Record<string, string> => ({
  stride: String(stride),
  task: 'detect',
  batch: '1',
  imgsz: `[${sizeOf(imageSize).height}, ${sizeOf(imageSize).width}]`,
  names: pythonNames(classes),
  args: `{'batch': 1, 'half': False, 'dynamic': ${pythonBoolean(isDynamic)}, 'nms': False}`,
  channels: '3',
  end2end: pythonBoolean(isEndToEnd),
});

/** [batch, 4 + classes, points]: centre x, centre y, width, height and the scores. */
export const oneToManyLayout: ExportLayout = {
  fields: (box, scoreLogits, level) => ops.concat([box, level.scores(scoreLogits)]),
  name: 'output0',
  fieldsFirst: true,
  metadata: (model) => metadata(model, false),
};

/** [batch, min(300, points), 6]: x1, y1, x2, y2, score and class of the best pairs of a point and a class. */
export const oneToOneLayout: ExportLayout = {
  fields(box, scoreLogits, level) {
    const [centre, half] = [ops.slice(box, 0, 2), times(ops.slice(box, 2, 2), 0.5)];
    return ops.concat([minus(centre, half), plus(centre, half), level.scores(scoreLogits)]);
  },
  name: 'predictions',
  fieldsFirst: false,
  finish(graph, { name, shape: [points, fields] }) {
    const classCount = Number(fields) - BOX_VALUES;
    const rows = typeof points === 'number' ? Math.min(MAX_DETECTIONS, points) : 'detections';
    const count =
      typeof rows === 'number'
        ? graph.integers([rows])
        : graph.node('Min', [graph.integers([MAX_DETECTIONS]), graph.slice(graph.node('Shape', [name]), 0, 1, 2)]);
    const column = (values: string): string => graph.reshape(values, [-1, 1]);
    const pick = (table: string, indices: string, width: number): string =>
      graph.node('GatherElements', [table, graph.node('Expand', [column(indices), graph.integers([width])])], {
        axis: 1,
      });

    // The best pairs lie among the points with the best scores, and those are far fewer to rank.
    const scoresOf = (table: string): string => graph.slice(table, 2, BOX_VALUES, BOX_VALUES + classCount);
    const [, bestPoints] = graph.topK(graph.node('ReduceMax', [scoresOf(name)], { axes: [2], keepdims: 0 }), count);
    const best = pick(name, bestPoints, BOX_VALUES + classCount);
    const [scores, pairs] = graph.topK(graph.reshape(scoresOf(best), [-1]), count);
    const [point, classId] = ['Div', 'Mod'].map((type) => graph.node(type, [pairs, graph.integers([classCount])]));
    const boxes = pick(graph.slice(best, 2, 0, BOX_VALUES), point, BOX_VALUES);
    graph.node('Concat', [boxes, column(scores), column(graph.toFloat(classId))], { axis: 2 }, 'output0');
    return { name: 'output0', shape: [rows, BOX_VALUES + 2] };
  },
  metadata: (model) => metadata(model, true),
};
