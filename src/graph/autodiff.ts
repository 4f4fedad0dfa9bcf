// Reverse-mode differentiation. It gives an ordinary graph, which every pass and target can take.
import { type Feature, nodesOf } from './feature.js';
import { plus } from './primitives/arithmetic.js';
import { Unsupported } from './program.js';

/** The gradients of `sources`, given those of `outputs`. One that is missing from the result is zero. */
export function gradients(
  outputs: readonly Feature[],
  outputGradients: readonly Feature[],
  sources: readonly Feature[],
): (Feature | undefined)[] {
  const nodes = nodesOf(outputs);
  const affected = new Set(sources);
  for (const node of nodes) if (node.inputs.some((input) => affected.has(input))) affected.add(node);

  const sums = new Map<Feature, Feature>();
  function accumulate(node: Feature, gradient: Feature | undefined): void {
    if (gradient && affected.has(node)) sums.set(node, sums.has(node) ? plus(sums.get(node)!, gradient) : gradient);
  }
  outputs.forEach((output, index) => accumulate(output, outputGradients[index]));

  for (const node of nodes.reverse()) {
    const dy = sums.get(node);
    if (!dy || node.inputs.length === 0) continue;
    if (!node.primitive.gradient) throw new Unsupported(`${node.primitive.name} has no gradient`);
    node.primitive.gradient(dy, node).forEach((gradient, index) => accumulate(node.inputs[index], gradient));
  }
  return sources.map((source) => sums.get(source));
}
