// Letterboxes a browser's picture without its pixels leaving the device. It is tested against data/letterbox.ts.
import type * as tf from '@tensorflow/tfjs';
import type { FrameLayout } from '../target.js';
import { entryPoint } from './compile/bindings.js';
import { bind, encodePass, pipelineFor } from './compile/pipelines.js';
import { bufferOf, checked, emptyTensor, sharedEncoder, uniformBuffer, webgpuBackend } from './device.js';
import { eachIndex, gridFor } from './wgsl.js';

const SHADER = `
  struct Settings { frame: vec2<i32>, resized: vec2<i32>, corner: vec2<i32>, antialias: i32, padValue: i32 }
  @group(0) @binding(0) var<storage, read_write> result: array<f32>;
  @group(0) @binding(1) var<uniform> settings: Settings;
  @group(0) @binding(2) var picture: texture_2d<f32>;

  // A pixel is the mean of this stretch of the source. Bilinear sampling is that of a stretch of length 1.
  fn stretch(position: i32, length: i32, sourceLength: u32) -> vec2<f32> {
    let ratio = f32(sourceLength) / f32(length);
    let reach = select(0.5, 0.5 * ratio, settings.antialias == 1 && ratio > 1.0);
    let centre = (f32(position) + 0.5) * ratio;
    return clamp(vec2(centre - reach, centre + reach), vec2(0.0), vec2(f32(sourceLength)));
  }

  fn covered(span: vec2<f32>, pixel: i32) -> f32 {
    return (min(span.y, f32(pixel + 1)) - max(span.x, f32(pixel))) / (span.y - span.x);
  }

  ${entryPoint(`
    ${eachIndex('settings.frame.x * settings.frame.y')}
    let at = vec2(index % settings.frame.x, index / settings.frame.x) - settings.corner;
    var colour = vec3(f32(settings.padValue) / 255.0);
    if (all(at >= vec2(0)) && all(at < settings.resized)) {
      let across = stretch(at.x, settings.resized.x, textureDimensions(picture).x);
      let down = stretch(at.y, settings.resized.y, textureDimensions(picture).y);
      colour = vec3(0.0);
      for (var y = i32(down.x); f32(y) < down.y; y++) {
        for (var x = i32(across.x); f32(x) < across.y; x++) {
          colour += covered(down, y) * covered(across, x) * textureLoad(picture, vec2(x, y), 0).rgb;
        }
      }
    }
    for (var channel = 0; channel < 3; channel++) { result[3 * index + channel] = round(255.0 * colour[channel]) / 255.0; }`)}`;

export function fitsTexture({ width, height }: ImageBitmap): boolean {
  return Math.max(width, height) <= webgpuBackend().device.limits.maxTextureDimension2D;
}

/** Gives a batch of one. */
export async function letterboxOnDevice(
  bitmap: ImageBitmap,
  { frame, resized, left, top, antialias, padValue }: FrameLayout,
): Promise<tf.Tensor> {
  const backend = webgpuBackend();
  const { device } = backend;
  const values = Int32Array.of(
    frame.width,
    frame.height,
    resized.width,
    resized.height,
    left,
    top,
    Number(antialias),
    padValue,
  );
  const settings = uniformBuffer(device, values);
  const usage = GPUTextureUsage.TEXTURE_BINDING | GPUTextureUsage.COPY_DST | GPUTextureUsage.RENDER_ATTACHMENT;
  const size = [bitmap.width, bitmap.height];
  const texture = device.createTexture({ size, format: 'rgba8unorm', usage });
  const result = emptyTensor(backend, [1, frame.height, frame.width, 3]);
  try {
    await checked(() => device.queue.copyExternalImageToTexture({ source: bitmap }, { texture }, size));
    const pipeline = await pipelineFor(device, SHADER);
    await checked(() => {
      const resources = [bufferOf(backend, result), settings, texture.createView()];
      encodePass(sharedEncoder(backend), [bind(device, pipeline, resources, gridFor(frame.width * frame.height))]);
      backend.submitQueue();
    });
    return result;
  } catch (error) {
    result.dispose();
    throw error;
  } finally {
    settings.destroy();
    texture.destroy();
  }
}
