/** All the nodes that `outputs` depend on, themselves included, each after its inputs. */
export function inDependencyOrder<Node extends { readonly inputs: readonly Node[] }>(outputs: readonly Node[]): Node[] {
  const ordered = new Set<Node>();
  const visit = (node: Node): void => {
    if (ordered.has(node)) return;
    node.inputs.forEach(visit);
    ordered.add(node);
  };
  outputs.forEach(visit);
  return [...ordered];
}
