import { train } from 'tfjs-detection-layers';
import { loadDataset } from 'tfjs-detection-layers/node';
import { report, settings } from '../measure.js';
import { writePhotos } from '../photos.js';
import { buildModel, startBackend } from '../setup.js';

const { folder, images, photo, epochs, size, batch, cacheMegabytes } = settings;
const { device } = await startBackend();
const data = await loadDataset(await writePhotos(folder, images, photo), { validationShare: 0 });

const stamps = [performance.now()];
const onStep = () => stamps.push(performance.now());
const { history } = await train(buildModel(), data, {
  epochs,
  imageSize: size,
  batchSize: batch,
  cacheMegabytes,
  onStep,
});

function waiting(reports) {
  const [waited, total] = ['dataSeconds', 'seconds'].map((key) => reports.reduce((sum, epoch) => sum + epoch[key], 0));
  return reports.length === 0 ? '' : `${((100 * waited) / total).toFixed(1)}%`;
}

const [firstMs, ...times] = stamps.slice(1).map((stamp, step) => stamp - stamps[step]);
report({
  device,
  firstMs,
  times,
  notes: { 'waits for data': waiting(history), 'after epoch 1': waiting(history.slice(1)) },
});
