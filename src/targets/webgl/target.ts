import * as tf from '@tensorflow/tfjs';
import { portable } from '../portable/target.js';
import { isSoftware, type Target } from '../target.js';

export const webgl: Target = {
  ...portable,
  device() {
    const { gl } = (tf.backend() as unknown as { gpgpu: { gl: WebGLRenderingContext } }).gpgpu;
    const name = gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER;
    const device = String(gl.getParameter(name));
    return { device, isGpu: !isSoftware(device) };
  },
};
