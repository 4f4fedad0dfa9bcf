import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { exportOnnx } from 'tfjs-detection-layers';
import { settings } from '../measure.js';
import { buildModel } from '../setup.js';

writeFileSync(join(settings.folder, 'model.onnx'), await exportOnnx(buildModel(), { imageSize: settings.size }));
console.log('{}');
