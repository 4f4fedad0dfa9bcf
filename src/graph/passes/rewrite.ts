import { inDependencyOrder } from '../../support/graph.js';
import { Feature, type Operation, type Weight } from '../feature.js';

/** Gives a replacement for a feature, or nothing. `soleUse` says whether only one feature reads another. */
export type RewriteRule = (feature: Feature, soleUse: (input: Feature) => boolean) => Feature | undefined;

/** How often each feature is read. Being an output counts. */
export function countUses(outputs: readonly Feature[]): Map<Feature, number> {
  const uses = new Map<Feature, number>();
  for (const used of [...outputs, ...inDependencyOrder(outputs).flatMap((feature) => feature.inputs)]) {
    uses.set(used, (uses.get(used) ?? 0) + 1);
  }
  return uses;
}

/** Rebuilds a graph from its input up, trying each rule once on each feature, in order. */
export function rewrite(outputs: readonly Feature[], ...rules: RewriteRule[]): Feature[] {
  const uses = countUses(outputs);
  const replaced = new Map<Feature, Feature>();
  for (const old of inDependencyOrder(outputs)) {
    const inputs = old.inputs.map((input) => replaced.get(input)!);
    let feature = inputs.every((input, index) => input === old.inputs[index])
      ? old
      : new Feature(old.operation, inputs, old.shape);
    for (const rule of rules) feature = rule(feature, (input) => uses.get(input) === 1) ?? feature;
    replaced.set(old, feature);
    uses.set(feature, uses.get(old)!);
  }
  return outputs.map((output) => replaced.get(output)!);
}

/** A rule that passes every weight through `change`. */
export function mapWeights(change: (weight: Weight) => Weight): RewriteRule {
  const changeAll = (holder: object): object =>
    Object.fromEntries(
      Object.entries(holder).map(([key, value]) => {
        if (key === 'norm' && value) return [key, changeAll(value)];
        return [key, value?.read ? change(value) : value];
      }),
    );
  return ({ operation, inputs, shape }) =>
    operation.kind === 'input' ? undefined : new Feature(changeAll(operation) as Operation, inputs, shape);
}
