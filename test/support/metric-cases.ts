import { readdirSync } from 'node:fs';
import { describe } from 'vitest';
import { describeWithShared, fixture, shared } from './needs.js';
import { readJson } from './tensors.js';

const readCase = (folder) => ({
  groundTruth: readJson(`${folder}/ground-truth.json`),
  detections: readJson(`${folder}/detections.json`),
  expected: readJson(`${folder}/expected.json`),
});

/** Runs a suite for each reference problem. The two made of public data are not in this repository. */
export function describeMetricCases(suite) {
  for (const name of readdirSync(fixture('metrics')))
    describe(name, () => suite(readCase(fixture(`metrics/${name}`)), name));
  for (const name of ['coco-val2014-100', 'voc-worked-example']) {
    describeWithShared(`metrics/${name}`, name, () => suite(readCase(shared(`metrics/${name}`)), name));
  }
}
