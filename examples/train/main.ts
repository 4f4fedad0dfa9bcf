// Trains a narrow LTCB, scores it, and writes the model, a PR curve and a picture with boxes.
import { mkdir, mkdtemp, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { SingleBar } from 'cli-progress';
import { createDetector, ltcbYolov7, profile, train } from 'tfjs-detection-layers';
import {
  formatMetrics,
  plotConfusionMatrix,
  plotF1Curve,
  plotLoss,
  plotMap,
  plotPrCurve,
} from 'tfjs-detection-layers/metrics';
import { loadDataset, saveModel, useBackend } from 'tfjs-detection-layers/node';
import { writePicture } from './picture.js';
import { generateScenes } from './scenes.js';

const USAGE = `npm start -- [data.yaml] [--epochs N] [--image-size N] [--width X] [--batch-size N] [--seed N]
             [--backend auto|tensorflow|webgpu|wasm] [--runs FOLDER]`;

async function main(): Promise<void> {
  const text = { type: 'string' } as const;
  const { values: flags, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      epochs: text,
      'image-size': text,
      width: text,
      'batch-size': text,
      seed: text,
      backend: text,
      runs: text,
      help: { type: 'boolean' },
    },
  });
  if (flags.help) return console.log(USAGE);

  const { backend, device, isGpu } = await useBackend(flags.backend as Parameters<typeof useBackend>[0]);
  console.log(`Backend: ${backend}, on ${device}${isGpu ? '' : ' (no GPU)'}`);

  // npm runs scripts in the project's root, and says in INIT_CWD where it was called.
  const [dataPath] = positionals;
  const data = dataPath ? await loadDataset(resolve(process.env.INIT_CWD ?? '.', dataPath)) : await generateScenes();
  console.log(
    `Data: ${data.train.length} training and ${data.val.length} validation images of ${data.classes.join(', ')}`,
  );
  for (const warning of data.warnings.slice(0, 10)) console.warn(`  ${warning}`);
  if (data.warnings.length > 10) console.warn(`  ...and ${data.warnings.length - 10} more warnings.`);

  // The demonstration is sized to take under five minutes on two cores.
  const demonstration = backend === 'wasm' ? { epochs: 20, imageSize: 96 } : { epochs: 30, imageSize: 128 };
  const defaults = dataPath ? { epochs: 60, imageSize: 192, width: 0.25 } : { ...demonstration, width: 0.125 };
  const epochs = Number(flags.epochs ?? defaults.epochs);
  const imageSize = Number(flags['image-size'] ?? defaults.imageSize);
  const width = Number(flags.width ?? defaults.width);
  const batchSize = Number(flags['batch-size'] ?? 10);
  const seed = Number(flags.seed ?? 1);
  const model = ltcbYolov7({ classes: data.classes, width, seed });
  const params = profile(model).params.toLocaleString('en');
  console.log(
    `Model: LTCB at width ${width}, ${params} parameters; ${imageSize} px, batch ${batchSize}, ${epochs} epochs`,
  );

  // Made before training, so that a folder that cannot be written costs no run.
  const runs = flags.runs ?? 'runs';
  await mkdir(runs, { recursive: true });
  const folder = await mkdtemp(join(runs, `${new Date().toISOString().slice(0, 16).replace(':', '')}-`));

  const bar = new SingleBar({
    format: '{bar} {percentage}% | epoch {epoch} | loss {loss} | mAP@0.5 {map} | {eta_formatted} left',
    barsize: 24,
    etaBuffer: 500,
    noTTYOutput: true,
    notTTYSchedule: 15_000,
  });
  const { metrics, bestEpoch, history } = await train(model, data, {
    epochs,
    imageSize,
    batchSize,
    seed,
    onStep({ epoch, step, steps, loss }) {
      if (step === 1) bar.start(steps, 0, { epoch: `1/${epochs}`, loss: '-', map: '-' });
      bar.update(step, { epoch: `${epoch}/${epochs}`, loss: (loss.box + loss.obj + loss.cls).toFixed(3) });
    },
    onEpoch: ({ validation }) => bar.update({ map: validation?.map50.toFixed(3) ?? '-' }),
  }).finally(() => bar.stop());
  await saveModel(model, join(folder, 'model'));

  if (metrics) {
    const [map50, map, f1] = [metrics.map50, metrics.map50To95, metrics.f1].map((value) => value.toFixed(3));
    console.log(`Epoch ${bestEpoch} was best: mAP@0.5 ${map50}, mAP@0.5:0.95 ${map}, F1 ${f1} (COCO protocol)`);
    console.log(formatMetrics(metrics));
    const plots = {
      'pr-curve': plotPrCurve(metrics),
      'f1-curve': plotF1Curve(metrics),
      'confusion-matrix': plotConfusionMatrix(metrics),
      loss: plotLoss(history),
      map: plotMap(history),
    };
    for (const [name, svg] of Object.entries(plots)) await writeFile(join(folder, `${name}.svg`), svg);
  }
  const shown = data.val.length > 0 ? data.val : data.train;
  const image = await shown.reduce((a, b) => (b.objects.length > a.objects.length ? b : a)).readPixels();
  const detector = await createDetector(model, { classAgnostic: true });
  await writePicture(join(folder, 'detections.png'), image, await detector.detect(image));
  detector.dispose();
  console.log(`Wrote the model, its plots and a picture with boxes to ${folder}`);
}

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
