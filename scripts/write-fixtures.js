// Writes the fixtures in format 1 with the first release (commit fca5266), and the results that it gets from them.
//   node scripts/with-backends.js --import ./scripts/typescript.js scripts/write-fixtures.js <folder>
// The folder is a checkout of that commit, after `npm ci && npm run build`.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire, register } from 'node:module';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';

if (process.argv.length !== 3) throw new Error('Give the folder of a build of the first release.');
const released = (path) => pathToFileURL(resolve(process.argv[2], 'dist/esm', path)).href;

// The tests' own models and studies are then built by the release, on its copy of TensorFlow.js.
const redirects = {
  'tfjs-detection-layers': released('index.js'),
  'tfjs-detection-layers/node': released('node/index.js'),
  '@tensorflow/tfjs': pathToFileURL(createRequire(released('index.js')).resolve('@tensorflow/tfjs')).href,
};
const hook = `export const resolve = (name, context, next) => next(${JSON.stringify(redirects)}[name] ?? name, context);`;
register(`data:text/javascript,${encodeURIComponent(hook)}`);

const tf = await import('@tensorflow/tfjs');
const library = await import('tfjs-detection-layers');
const { loadModel, saveModel, useBackend } = await import('tfjs-detection-layers/node');
const { layerClasses } = await import(released('layers/register.js'));
const { FOLDED_VARIANCE } = await import(released('layers/scope.js'));
const { officialNames } = await import(released('weights/pytorch/official-names.js'));
const { modelFromTorch } = await import(released('weights/pytorch/to-model.js'));
const { rectangleData } = await import('../test/support/scenes.js');
const { leastDetector } = await import('../test/support/small-detector.js');
const { study, threeJobs } = await import('../test/support/small-study.js');
const { randomTensor, readWeights, scrambleWeights } = await import('../test/support/tensors.js');

const scratch = mkdtempSync(join(tmpdir(), 'fixtures-'));

function emptyFixture(name) {
  const folder = fileURLToPath(new URL(`../test/fixtures/${name}`, import.meta.url));
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  return folder;
}

const writeExpected = (folder, value) => writeFileSync(join(folder, 'expected.json'), JSON.stringify(value));

function everyLayer() {
  const unused = new Set(layerClasses);
  const names = [...'abcdefghijklmnopqrstuvwxyz'];
  function add(className, args, input) {
    const Layer = layerClasses.find((each) => each.className === `Detection${className}`);
    unused.delete(Layer);
    return new Layer({ ...args, name: names.shift(), seed: names.length }).apply(input);
  }
  const chain = (input, layers) =>
    Object.entries(layers).reduce((x, [className, args]) => add(className, args, x), input);

  const image = tf.input({ name: 'image', shape: [null, null, 3] });
  const fine = chain(image, {
    InvertedResidual: { filters: 4, expandedFilters: 6, kernelSize: 3, strides: 2, squeezeUnits: 2, hardGate: true },
    ConvBnAct: { filters: 4, kernelSize: 3 },
    HalvingPool: {},
    GhostConv: { filters: 4, kernelSize: 3 },
    CBAM: { reduction: 2 },
    ELAN: { filters: 4, hiddenFilters: 2 },
    Transition: { branchFilters: 2 },
  });
  const coarse = chain(fine, {
    LTM: { branchFilters: 2 },
    LELAN: { filters: 4, hiddenFilters: 2 },
    CoordAttention: { reduction: 2 },
    SqueezeExcite: { reduction: 2 },
    SPPCSPC: { filters: 4 },
  });
  const pooled = add('TinySPP', { filters: 4 }, add('LTMBi', { branchFilters: 2 }, [fine, coarse]));
  const up = add('BiFPNNode', { resample: 'up' }, [fine, pooled]);
  const down = add('BiFPNNode', { resample: 'down' }, [pooled, up]);
  const head = chain([up, add('Upsample', {}, down)], {
    WeightedFusion: { mode: 'concat' },
    RepConv: { filters: 8 },
    Head: { classes: 2, stride: 8, anchors: [[14, 12]] },
  });
  if (unused.size > 0) throw new Error(`The model lacks ${[...unused].map(({ className }) => className)}.`);

  const model = tf.model({ name: 'every_layer', inputs: image, outputs: head });
  const metadata = { formatVersion: 1, classes: ['Not_ripe', 'ripe'], imageSize: 32 };
  model.setUserDefinedMetadata({ tfjsDetectionLayers: metadata });
  scrambleWeights(model);
  // Kernels start so small that the first layers would otherwise hardly show in the output.
  for (const weight of model.weights.filter(({ originalName }) => originalName.endsWith('kernel')))
    weight.write(weight.read().mul(2));
  return model;
}

/** Leaves the batch norms as a fused PyTorch file does: identities that add a bias. */
function fused(model) {
  const identity = { gamma: 1, moving_mean: 0, moving_variance: FOLDED_VARIANCE };
  for (const weight of model.weights) {
    const value = identity[weight.originalName.split('/').at(-1)];
    if (value !== undefined) weight.write(tf.fill(weight.shape, value));
  }
  return model;
}

/** A narrow YOLOv7-tiny, imported from the tensors that a fused PyTorch file would hold. */
function imported() {
  const source = library.createModel({ base: 'tiny', width: 0.01, classes: 2, seed: 1 });
  scrambleWeights(source);
  const entries = [...officialNames(source)]
    .filter(([, name]) => !/\.bn\.(weight|running)/.test(name))
    .map(([weight, name]) => {
      const tensor = weight.shape.length === 4 ? weight.read().transpose([3, 2, 0, 1]) : weight.read();
      return [name.replace('bn.bias', 'conv.bias'), { shape: tensor.shape, values: tensor.dataSync() }];
    });
  const anchors = source.layers.flatMap((layer) => layer.anchors?.flat() ?? []);
  const tensors = new Map(entries).set('model.77.anchor_grid', {
    shape: [3, 3, 2],
    values: Float32Array.from(anchors),
  });
  return modelFromTorch({ tensors });
}

async function writeModels() {
  const models = { plain: everyLayer(), fused: fused(everyLayer()), imported: imported() };
  for (const [form, model] of Object.entries(models))
    for (const precision of ['float32', 'float16']) {
      const folder = emptyFixture(`saved-model-v1/${form}-${precision}`);
      await saveModel(model, folder, { precision });
      if (form === 'plain') await saveModel(model, join(folder, 'model.safetensors'), { precision });
      const outputs = [(await loadModel(folder)).predict(randomTensor([1, 32, 32, 3], 1, 0, 1))].flat();
      writeExpected(folder, { heads: [...outputs.at(-1).dataSync()] });
    }
}

/** Runs until `isLast` holds for a step. */
async function interrupt(run, isLast) {
  const stop = new AbortController();
  await run({ signal: stop.signal, onStep: (report) => isLast(report) && stop.abort() }).catch((error) => {
    if (!stop.signal.aborted) throw error;
  });
}

/** Each has done 2 epochs of 4, which are 6 steps: so SGD has the gradients of 2 batches waiting. */
async function writeCheckpoints() {
  const data = rectangleData(12, 4);
  const brief = { epochs: 4, imageSize: 32, batchSize: 4, seed: 1, workers: 0 };
  for (const options of [
    { optimizer: 'sgd', recipe: 'paper', accumulation: 4, warmupEpochs: 0 },
    { optimizer: 'adamw' },
    { optimizer: 'muon' },
  ]) {
    const folder = join(scratch, options.optimizer);
    const run = (model, more) => library.train(model, data, { ...brief, ...options, folder, resume: true, ...more });
    await interrupt(
      (stopping) => run(leastDetector(), stopping),
      ({ epoch }) => epoch === 3,
    );
    const fixture = emptyFixture(`checkpoint-v1/${options.optimizer}`);
    cpSync(join(folder, 'checkpoint.safetensors'), join(fixture, 'checkpoint.safetensors'));
    const model = leastDetector();
    const { history } = await run(model);
    writeExpected(fixture, { history, weights: Object.values(await readWeights(model)).flatMap((each) => [...each]) });
  }
}

/** Keeps what a study resumes from, without its models and plots. */
function keepStudy(folder, name) {
  const fixture = emptyFixture(name);
  const paths = readdirSync(folder, { recursive: true });
  const isFinished = (checkpoint) => paths.includes(join(checkpoint, '../../result.json'));
  for (const path of paths)
    if (/(study|variant|result)\.json$|table\.csv$/.test(path) || (path.endsWith('.safetensors') && !isFinished(path)))
      cpSync(join(folder, path), join(fixture, path));
  return fixture;
}

async function writeStudies() {
  await study({ folder: join(scratch, 'finished') });
  keepStudy(join(scratch, 'finished'), 'study-v1');

  const options = { ...threeJobs, folder: join(scratch, 'unfinished'), validateEvery: 1 };
  let variant;
  await interrupt(
    (stopping) => study({ ...options, ...stopping, onJob: (job) => (variant = job.variant) }),
    ({ epoch }) => variant === 'wide' && epoch === 2,
  );
  const fixture = keepStudy(options.folder, 'study-v1-unfinished');
  const { rows } = await study(options);
  writeExpected(fixture, { histories: rows.map(({ runs }) => runs[0].history) });
}

await useBackend('tensorflow');
await writeModels();
await writeCheckpoints();
await writeStudies();
rmSync(scratch, { recursive: true });
