import { createRequire } from 'node:module';
import { join } from 'node:path';
import { measure, settings } from '../measure.js';

const ort = createRequire(import.meta.url)(process.env.ONNXRUNTIME_PATH);
const { backend, folder, size } = settings;
const provider = backend === 'webgpu' ? 'webgpu' : 'cpu';
const pixels = Float32Array.from({ length: 3 * size * size }, Math.random);

await measure(`${provider} provider`, async () => {
  const session = await ort.InferenceSession.create(join(folder, 'model.onnx'), { executionProviders: [provider] });
  return () => session.run({ images: new ort.Tensor('float32', pixels, [1, 3, size, size]) });
});
// Its WebGPU provider can crash while the process winds down.
process.exit(0);
