// Installs the package in empty folders, from `npm pack` and from a git URL, and runs the README's examples there.
import assert from 'node:assert/strict';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { root, run } from './backends/shell.js';

const name = 'tfjs-detection-layers';
const dataset = join(root, 'test/fixtures/datasets/plain');
const examples = [...readFileSync(join(root, 'README.md'), 'utf8').matchAll(/```ts\n(.*?)```/gs)].map(
  ([, code]) => code,
);
assert.ok(examples.length >= 3, 'the README has lost its examples');

const WITHOUT_PEERS = `
  const assert = require('node:assert/strict');
  const { detectionHead, ghostConv, train } = require('${name}');
  const { evaluateCoco } = require('${name}/metrics');
  const { loadModel, readImage, saveModel, useBackend } = require('${name}/node');
  const tf = require('@tensorflow/tfjs');
  (async () => {
    await assert.rejects(useBackend('tensorflow'), /npm install @tensorflow\\/tfjs-node-gpu$/);
    await assert.rejects(useBackend('webgpu'), /npm install webgpu$/);
    await assert.rejects(useBackend('wasm'), /npm install @tensorflow\\/tfjs-backend-wasm$/);
    await assert.rejects(readImage('field.jpg'), /npm install sharp$/);
    assert.equal((await useBackend()).backend, 'cpu');
    assert.equal(evaluateCoco({ images: [], annotations: [], categories: [{ id: 1 }] }, []).stats.length, 12);
    const layer = ghostConv({ filters: 2, inputShape: [4, 4, 3] });
    await saveModel(tf.sequential({ layers: [layer] }), 'saved');
    assert.equal((await loadModel('saved')).layers[0].constructor, layer.constructor);

    // The CommonJS build finds its worker threads in a way of its own.
    const image = tf.input({ shape: [null, null, 3] });
    const head = detectionHead({ classes: 1, stride: 1, anchors: [[4, 4]] });
    const pixels = { width: 8, height: 8, data: new Uint8Array(192) };
    const sample = { ...pixels, objects: [{ box: [1, 1, 6, 6], classId: 0 }], readPixels: () => pixels };
    const model = tf.model({ inputs: image, outputs: head.apply(image) });
    const { warnings } = await train(model, { train: [sample] }, { epochs: 1, imageSize: 8, folder: 'run' });
    assert.match(String(warnings), /npm install sharp$/);
  })();`;

function check(cwd, source) {
  const node = (...args) => run(process.execPath, args, { cwd });
  const install = (...packages) => run('npm', ['install', '--prefer-offline', ...packages], { cwd });
  mkdirSync(cwd);
  writeFileSync(join(cwd, 'package.json'), '{ "private": true }\n');
  install(source, '@tensorflow/tfjs');
  node('-e', WITHOUT_PEERS);

  install('sharp', '@tensorflow/tfjs-backend-wasm');
  cpSync(dataset, join(cwd, 'tomatoes'), { recursive: true });
  cpSync(join(dataset, 'images/train/a.jpg'), join(cwd, 'field.jpg'));
  const files = examples.flatMap((code, index) => {
    writeFileSync(join(cwd, `example${index}.mts`), code);
    writeFileSync(join(cwd, `example${index}.mjs`), code.replace(/epochs: \d+/, 'epochs: 1'));
    node(`example${index}.mjs`);
    return `example${index}.mts`;
  });
  const compiler = join(root, 'node_modules/typescript/bin/tsc');
  node(compiler, '--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--target', 'es2022', ...files);
  console.log(
    `The README's ${examples.length} examples run and type-check from ${source.split(/[:/]/)[0] || 'a tarball'}.`,
  );
}

const scratch = mkdtempSync(join(tmpdir(), 'detection-package-'));
try {
  const tarball = run('npm', ['pack', '--silent', '--pack-destination', scratch]).split('\n').at(-1);
  check(join(scratch, 'from-tarball'), join(scratch, tarball));
  check(join(scratch, 'from-git'), `git+${pathToFileURL(root)}`);
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
