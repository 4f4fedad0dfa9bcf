import * as tf from '@tensorflow/tfjs';
import { useBackend as useBrowserBackend } from 'tfjs-detection-layers';
import { useBackend } from 'tfjs-detection-layers/node';
import { expect, onTestFinished, test, vi } from 'vitest';
import { tryCurrentBackend } from '../../src/targets/trial.js';
import { ALL_BACKENDS, describeBackends } from '../support/backends.js';
import { inFreshProcess } from '../support/fresh-process.js';
import { describeUnless, unavailable } from '../support/needs.js';
import { expectNoLeak } from '../support/tensors.js';

test("'auto' names the real device, and never prefers a software adapter", async () => {
  const { backend, device, isGpu, skipped } = await useBackend();
  expect(device).toMatch(/\w/);
  if (!isGpu) expect([backend, 'webgpu' in skipped]).toEqual([unavailable.tensorflow ? 'wasm' : 'tensorflow', true]);
  if (process.env.REQUIRE_GPU) expect(isGpu, `a real GPU is required, but: ${JSON.stringify(skipped)}`).toBe(true);
});

test('an unknown backend is refused', async () => {
  await expect(useBackend('cuda')).rejects.toThrow(
    /must be one of "auto", "tensorflow", "webgpu", "wasm", "cpu", but is "cuda"/,
  );
  await expect(useBrowserBackend('tensorflow')).rejects.toThrow(/import useBackend from 'tfjs-detection-layers\/node'/);
});

describeBackends(ALL_BACKENDS, () => {
  test('the trial passes, and leaks nothing', () => expectNoLeak(tryCurrentBackend));

  test('a convolution keeps the bits that TF32 would drop', async () => {
    expect(process.env.NVIDIA_TF32_OVERRIDE).toBe('0');
    const y = tf.conv2d(tf.fill([1, 8, 8, 64], 1 + 2 ** -13), tf.ones([1, 1, 64, 64]), 1, 'valid');
    expect((await y.data())[0]).toBe(64 + 2 ** -7);
  });
});

test('a trial that gives no answer ends', async () => {
  await useBackend('cpu');
  vi.useFakeTimers();
  const read = vi.spyOn(tf.backend(), 'read').mockReturnValue(new Promise(() => {}));
  onTestFinished(() => void [vi.useRealTimers(), read.mockRestore()]);
  const ended = expect(tryCurrentBackend()).rejects.toThrow('did not finish a trial convolution in 30 s');
  await vi.runAllTimersAsync();
  await ended;
});

describeUnless(unavailable.tensorflow, 'on tensorflow', () => {
  test.each([
    ['Conv2D', () => tf.zeros([1, 4, 4, 4]), 'It got the output of a trial convolution wrong.'],
    [
      'Conv2DBackpropInput',
      () => tf.fill([1, 4, 4, 4], NaN),
      'It got the input gradient of a trial convolution wrong.',
    ],
    ['Conv2DBackpropFilter', () => tf.util.assert(false, () => 'No algorithm worked!'), 'No algorithm worked!'],
  ])("'auto' passes over a backend whose %s is broken, and says why", async (name, kernelFunc, reason) => {
    await useBackend('tensorflow');
    const broken = vi.spyOn(tf.getKernel(name, 'tensorflow'), 'kernelFunc').mockImplementation(kernelFunc);
    const { backend, skipped } = await useBackend().finally(() => broken.mockRestore());
    expect([backend === 'tensorflow', tf.getBackend(), skipped.tensorflow]).toEqual([false, backend, reason]);
  });

  test.each(['', "import '@tensorflow/tfjs-node-gpu';"])(
    'ops work without the functions that Node 23 removed, after %j',
    async (addon) => {
      const result = await inFreshProcess(`
      ${addon}
      import util from 'node:util';
      import * as tf from '@tensorflow/tfjs';
      import { useBackend } from 'tfjs-detection-layers/node';
      delete util.isNullOrUndefined;
      delete util.isArray;
      await useBackend('tensorflow');
      console.log(JSON.stringify(await tf.concat([tf.mean([1, 3], 0, true), [5]]).array()));`);
      expect(result).toEqual([2, 5]);
    },
  );
});
