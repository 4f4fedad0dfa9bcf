import { readdirSync } from 'node:fs';
import { loadDataset } from 'tfjs-detection-layers/node';
import { report, settings } from '../measure.js';
import { writePhotos } from '../photos.js';

const folder = await writePhotos(settings.folder, settings.images, settings.photo);
let openFiles = 0;
const watch = setInterval(() => (openFiles = Math.max(openFiles, readdirSync('/dev/fd').length)), 20);

const started = performance.now();
const { train, val } = await loadDataset(folder);
const time = performance.now() - started;
clearInterval(watch);
report({ firstMs: time, times: [time], notes: { images: train.length + val.length, 'most open files': openFiles } });
