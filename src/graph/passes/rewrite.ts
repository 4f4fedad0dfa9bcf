import { type Definition, Feature, type Kernel, type Node, nodesOf } from '../feature.js';

/** Whether only one node reads a feature. */
export type SoleUse = (input: Feature) => boolean;

/** Gives a replacement for a feature, or nothing. */
export type RewriteRule = (feature: Feature, soleUse: SoleUse) => Feature | undefined;

/** A rule for the nodes of one primitive. */
export function on<Attributes>(
  primitive: Definition<Attributes>,
  rule: (node: Node<Attributes>, soleUse: SoleUse) => Feature | undefined | false,
): RewriteRule {
  return (feature, soleUse) => (feature.is(primitive) && rule(feature, soleUse)) || undefined;
}

/** A rule that gives a primitive's nodes another kernel, where `applies` holds. */
export function withKernel<Attributes>(
  primitive: Definition<Attributes>,
  kernel: Kernel<Attributes>,
  applies: (node: Node<Attributes>) => boolean = () => true,
): RewriteRule {
  const replacement: Definition<Attributes> = { name: `${primitive.name}Kernel`, shape: primitive.shape, kernel };
  return on(primitive, (node) => applies(node) && new Feature(replacement, node.inputs, node.attributes, node.shape));
}

/** How often each feature is read. Being an output counts. */
export function countUses(outputs: readonly Feature[], nodes = nodesOf(outputs)): Map<Feature, number> {
  const uses = new Map<Feature, number>();
  for (const used of [...outputs, ...nodes.flatMap(({ inputs }) => inputs)]) uses.set(used, (uses.get(used) ?? 0) + 1);
  return uses;
}

/** Rebuilds a graph from its inputs up, with any `substitutes`, trying each rule once on each feature, in order. */
export function rewrite(
  outputs: readonly Feature[],
  rules: readonly RewriteRule[],
  substitutes?: ReadonlyMap<Feature, Feature>,
): Feature[] {
  const nodes = nodesOf(outputs);
  const uses = countUses(outputs, nodes);
  const soleUse: SoleUse = (input) => uses.get(input) === 1;
  const replaced = new Map<Feature, Feature>();
  for (const old of nodes) {
    // Unchanged nodes are made anew too, so that all keep their order.
    const inputs = old.inputs.map((input) => replaced.get(input)!);
    let feature =
      substitutes?.get(old) ??
      (inputs.length === 0 ? old : new Feature(old.primitive, inputs, old.attributes, old.shape));
    for (const rule of rules) feature = rule(feature, soleUse) ?? feature;
    replaced.set(old, feature);
    if (feature !== old) uses.set(feature, (uses.get(feature) ?? 0) + uses.get(old)!);
  }
  return outputs.map((output) => replaced.get(output)!);
}

export const expand: RewriteRule = (feature) => feature.primitive.expand?.(feature);

/** Replaces each feature by the first rule that takes it, and again in what that gives, until no rule does. */
export function lower(outputs: readonly Feature[], rules: readonly RewriteRule[]): Feature[] {
  let changed = false;
  const lowered = rewrite(outputs, [
    (feature, soleUse) => {
      let replacement: Feature | undefined;
      for (const rule of rules) replacement ??= rule(feature, soleUse);
      changed ||= replacement !== undefined;
      return replacement;
    },
  ]);
  return changed ? lower(lowered, rules) : lowered;
}
