import type * as tf from '@tensorflow/tfjs';
import { type ImageSize, type Size, sizeOf } from '../boxes/box.js';
import { asRgb, type RgbImage } from '../data/image.js';
import { applyLetterbox, type Letterbox, type LetterboxOptions, planLetterbox } from '../data/letterbox.js';
import { browserSize, type BrowserSource, type ImageSource, isBrowserSource, isTensor, pixelsOf } from './sources.js';
import { fitsTexture, letterboxOnDevice } from './webgpu-letterbox.js';

/** A letterboxed picture, and the way back to its source. Whoever makes one with a tensor disposes that. */
export interface Frame {
  image: RgbImage | tf.Tensor;
  letterbox: Letterbox;
}

export interface Framing extends LetterboxOptions {
  imageSize: ImageSize;
  antialias: boolean;
}

const plan = (source: Size, framing: Framing): Letterbox => planLetterbox(source, sizeOf(framing.imageSize), framing);

export function framePixels(image: RgbImage, framing: Framing): Frame & { image: RgbImage } {
  const letterbox = plan(image, framing);
  return { letterbox, image: applyLetterbox(image, letterbox, framing.antialias) };
}

/** It has read the source before its first await, so the caller may reuse that at once. */
export async function frameOf(source: ImageSource, framing: Framing): Promise<Frame> {
  if (!isBrowserSource(source) && !isTensor(source)) return framePixels(asRgb(source), framing);
  const letterbox = isBrowserSource(source) && plan(browserSize(source), framing);
  if (!letterbox || !fitsTexture(letterbox)) return framePixels(await pixelsOf(source), framing);
  return { letterbox, image: await letterboxOnDevice(source as BrowserSource, letterbox, framing.antialias) };
}
