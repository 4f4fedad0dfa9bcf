// The stock optimisers have no parameter groups, no weight decay and no way to change momentum during warm-up.
import * as tf from '@tensorflow/tfjs';
import { groupBy } from '../../support/collections.js';
import { product, smallest } from '../../support/numbers.js';
import { Slot } from './slot.js';
import { adamw, muon, sgd, type StepRates, type UpdateRule } from './update-rules.js';
import { packWeights, WeightPack } from './weight-pack.js';

export const OPTIMIZERS = ['muon', 'adamw', 'sgd'] as const;
/**
 * An optimiser's name.
 * @useDeclaredType
 */
export type OptimizerName = (typeof OPTIMIZERS)[number];

/** A matrix with a side below this is too near to a vector for Muon. */
const MIN_MATRIX_SIDE = 8;

type Role = 'kernel' | 'bias' | 'other';

/** Kernels decay, biases have a rate of their own, and the rest (scales, fusion weights) have neither. */
function roleOf({ originalName }: tf.LayerVariable): Role {
  if (originalName.endsWith('kernel')) return 'kernel';
  return /(bias|beta)$/.test(originalName) ? 'bias' : 'other';
}

function matrixShape({ shape }: tf.LayerVariable): [inputs: number, outputs: number] {
  return [product(shape.slice(0, -1) as number[]), shape.at(-1)!];
}

interface Group {
  pack: WeightPack;
  role: Role;
  rule: UpdateRule;
  /** The sum of the gradients since the last update, then the rule's slots. */
  variables: tf.Variable[];
}

export class Optimizer {
  readonly slots: Record<string, Slot>;
  private readonly groups: Group[];

  /** Under Muon, `outputWeights` and all that is not a matrix follow AdamW. */
  constructor(
    weights: readonly tf.LayerVariable[],
    name: OptimizerName,
    private readonly weightDecay: number,
    outputWeights: readonly tf.LayerVariable[] = [],
  ) {
    const takesMuon = (weight: tf.LayerVariable): boolean =>
      name === 'muon' &&
      weight.originalName.endsWith('/kernel') &&
      smallest(matrixShape(weight)) >= MIN_MATRIX_SIDE &&
      !outputWeights.includes(weight);
    const matrices = groupBy(weights.filter(takesMuon), (weight) => String(matrixShape(weight)));
    const others = groupBy(
      weights.filter((weight) => !takesMuon(weight)),
      roleOf,
    );

    const group = (pack: WeightPack, rule: UpdateRule): Group => ({
      pack,
      rule,
      role: roleOf(pack.weights[0]),
      variables: ['gradient', ...rule.slotNames].map(() => tf.tidy(() => tf.variable(tf.zeros([pack.size]), false))),
    });
    this.groups = [
      ...[...matrices.values()].map((alike) => group(new WeightPack(alike), muon(...matrixShape(alike[0])))),
      ...[...others.values()].flatMap(packWeights).map((pack) => group(pack, name === 'sgd' ? sgd : adamw)),
    ];

    const parts = this.groups.flatMap(({ pack, rule, variables }) =>
      ['gradient', ...rule.slotNames].map((slot, index) => ({ slot, pack, variable: variables[index] })),
    );
    this.slots = Object.fromEntries(
      [...groupBy(parts, ({ slot }) => slot)].map(([slot, own]) => [
        slot,
        new Slot(
          own.map(({ pack }) => pack),
          own.map(({ variable }) => variable),
        ),
      ]),
    );
  }

  accumulate(gradientOf: (weight: tf.LayerVariable) => tf.Tensor): void {
    for (const {
      pack,
      variables: [total],
    } of this.groups)
      tf.tidy(() => total.assign(tf.add(total, pack.join(gradientOf))));
  }

  /** Moves the weights by the gradients that have accumulated, and forgets those. */
  update(rates: StepRates<tf.Tensor>): void {
    for (const { pack, role, rule, variables } of this.groups) {
      tf.tidy(() => {
        const [gradient, ...slots] = variables;
        const values = pack.join();
        const direction = rule.direction(values, gradient, slots, role === 'kernel' ? this.weightDecay : 0, rates);
        const updated = tf.sub(values, tf.mul(direction, role === 'bias' ? rates.biasRate : rates.rate));
        pack.split(updated).forEach((value, index) => pack.weights[index].write(value));
        gradient.assign(tf.zerosLike(gradient));
      });
    }
  }
}
