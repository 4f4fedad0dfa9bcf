import './host.js';

export { loadDataset, type LoadDatasetOptions } from './datasets/load-dataset.js';
export { type DatasetSummary, formatDatasetSummary, summarizeDataset } from './datasets/summary.js';
export { loadModel, saveModel } from './model-files.js';
export { readImage } from './image-files.js';
export { useBackend } from './use-backend.js';
