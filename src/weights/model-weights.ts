import * as tf from '@tensorflow/tfjs';
import { DataError } from '../support/errors.js';

/** Values on the host for some of a model's weights. */
export type WeightValues = Map<tf.LayerVariable, Float32Array>;

export const valueCount = ({ shape }: tf.LayerVariable): number => tf.util.sizeFromShape(shape as number[]);

export async function readValues(weights: readonly tf.LayerVariable[]): Promise<WeightValues> {
  return new Map(
    await Promise.all(weights.map(async (weight) => [weight, await weight.read().data<'float32'>()] as const)),
  );
}

export function writeValues(values: WeightValues): void {
  for (const [weight, array] of values) tf.tidy(() => void weight.write(tf.tensor(array, weight.shape as number[])));
}

export function checkFinite(values: WeightValues, complaint: (weightName: string) => string): WeightValues {
  for (const [{ originalName }, array] of values) {
    let total = 0;
    for (let index = 0; index < array.length; index++) total += array[index];
    if (!Number.isFinite(total)) throw new DataError(complaint(originalName));
  }
  return values;
}

/** Tensors never change, so data that was finite once need not be read again. */
const finiteData = new WeakSet<object>();

/** Refuses a model with a NaN or an infinite weight, which would otherwise just find nothing. */
export async function checkWeights(owner: string, model: tf.LayersModel): Promise<void> {
  const unchecked = model.weights.filter((weight) => !finiteData.has(weight.read().dataId));
  const data = unchecked.map((weight) => weight.read().dataId);
  checkFinite(await readValues(unchecked), (name) => `${owner}: the weight ${name} is not finite.`);
  for (const dataId of data) finiteData.add(dataId);
}
