import './host.js';

export { loadDataset, type LoadDatasetOptions } from './datasets/load-dataset.js';
export { type DatasetSummary, formatDatasetSummary, summarizeDataset } from './datasets/summary.js';
export { saveModel } from '../weights/save-model.js';
export { loadModel } from './model-files.js';
export { readImage } from './image-files.js';
export { useBackend } from './use-backend.js';
export { writeImage, type WriteImageOptions } from './write-image.js';
