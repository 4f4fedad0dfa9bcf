// Lowers code to a TensorFlow graph by running it once and noting each native op. Layers, gradients and the
// optimiser therefore need no second description.
import * as tf from '@tensorflow/tfjs';
import { Unsupported } from '../../graph/unsupported.js';
import { getOrInsert, mapValues } from '../../support/collections.js';
import { GraphDef } from './graph-def.js';
import { type NativeAttribute, nativeBackend, runNative } from './native.js';
import { type Entry, requireHost, Session } from './session.js';

type DataId = object;
type VariableGroups = Record<string, readonly tf.Variable[]>;

interface Phase {
  feeds: string[];
  fetches: string[];
  effects: string[];
  /** Where this phase's nodes find each tensor. */
  values: Map<DataId, string>;
}

export interface Recording {
  session: Session;
  /** One for each phase, in order. */
  entries: Entry[];
  /** The ways to fetch and to replace each group of variables. */
  groups: Record<string, { read: Entry; write: Entry }>;
}

export class Recorder {
  private readonly graph = new GraphDef();
  private readonly phases: Phase[] = [];
  private readonly handles: string[];
  /** The variables that hold one phase's tensors for a later phase. */
  private readonly carried = new Map<DataId, string>();
  private readonly originals: tf.Tensor[];
  private readonly read = nativeBackend().readSync.bind(nativeBackend());

  /**
   * Loads the phases that `describe` runs as a graph. It gets its own copy of the variables, which are left as they
   * were. Every other tensor that a phase reads from outside becomes a constant.
   */
  static record(groups: VariableGroups, describe: (recorder: Recorder) => void): Recording {
    const recorder = new Recorder(Object.values(groups).flat());
    try {
      tf.tidy(() => describe(recorder));
      return recorder.finish(groups);
    } finally {
      recorder.restore();
    }
  }

  private constructor(private readonly variables: readonly tf.Variable[]) {
    requireHost();
    this.handles = variables.map((variable) => this.graph.variable(variable));
    this.originals = variables.map((variable) => tf.keep(tf.clone(variable)));
    // Tensors are told apart by their data, which a variable may share with the one it was copied from.
    for (const variable of variables) tf.tidy(() => variable.assign(runNative('Identity', [variable])[0]));
  }

  /** Runs `body`, which must do the same ops whatever the values of `inputs`, and returns its results. */
  phase(inputs: readonly tf.Tensor[], body: () => tf.Tensor[]): tf.Tensor[] {
    const nodes = inputs.map((input) => this.graph.input(input));
    const phase: Phase = {
      feeds: nodes.map(({ feed }) => feed),
      fetches: [],
      effects: [],
      values: new Map(inputs.map(({ dataId }, i) => [dataId, nodes[i].value])),
    };
    const before = this.variables.map((variable, index) => {
      const read = this.graph.read(this.handles[index], variable);
      phase.values.set(variable.dataId, `${read}:0`);
      return { read, dataId: variable.dataId };
    });
    this.phases.push(phase);

    const outputs = this.intercept(phase, body);
    phase.fetches = outputs.map((output) => this.valueOf(output, phase));
    this.variables.forEach((variable, index) => {
      if (variable.dataId === before[index].dataId) return;
      phase.effects.push(
        this.graph.assign(this.handles[index], this.valueOf(variable, phase), variable, before[index].read),
      );
    });
    return outputs;
  }

  private finish(variableGroups: VariableGroups): Recording {
    const { graph } = this;
    const indexOf = new Map(this.variables.map((variable, index) => [variable, index]));
    const groups = mapValues(variableGroups, (variables) => {
      const handles = variables.map((variable) => this.handles[indexOf.get(variable)!]);
      const fetches = variables.map((variable, index) => `${graph.read(handles[index], variable)}:0`);
      const inputs = variables.map((variable) => graph.input(variable));
      const assignments = inputs.map(({ value }, index) => graph.assign(handles[index], value, variables[index]));
      return {
        read: { feeds: [], fetches, barrier: graph.barrier([]) },
        write: { feeds: inputs.map(({ feed }) => feed), fetches: [], barrier: graph.barrier(assignments) },
      };
    });
    const entries = this.phases.map(({ feeds, fetches, effects }) => ({
      feeds,
      fetches,
      barrier: graph.barrier(effects),
    }));
    const session = new Session(graph);
    for (const [name, variables] of Object.entries(variableGroups)) {
      session.run(
        groups[name].write,
        variables.map((variable) => this.originals[indexOf.get(variable)!]),
      );
    }
    return { session, entries, groups };
  }

  private restore(): void {
    this.variables.forEach((variable, index) => variable.assign(this.originals[index]));
    tf.dispose(this.originals);
  }

  private intercept(phase: Phase, body: () => tf.Tensor[]): tf.Tensor[] {
    const backend = nativeBackend();
    const { executeSingleOutput, executeMultipleOutputs, readSync } = backend;
    const record = (op: string, attributes: NativeAttribute[], inputs: tf.TensorInfo[], count: number): tf.Tensor[] => {
      const node = this.graph.op(
        op,
        inputs.map((input) => this.valueOf(input, phase)),
        attributes,
      );
      const outputs = executeMultipleOutputs.call(backend, op, attributes, inputs, count);
      outputs.forEach(({ dataId }, index) => phase.values.set(dataId, `${node}:${index}`));
      return outputs;
    };
    backend.executeMultipleOutputs = record;
    backend.executeSingleOutput = (op, attributes, inputs) => record(op, attributes, inputs, 1)[0];
    backend.readSync = () => {
      throw new Unsupported("a layer reads a tensor's values while it runs");
    };
    try {
      return body();
    } finally {
      Object.assign(backend, { executeSingleOutput, executeMultipleOutputs, readSync });
    }
  }

  private valueOf(tensor: tf.TensorInfo, phase: Phase): string {
    const { dataId } = tensor;
    if (!phase.values.has(dataId)) {
      const source = this.phases.find((earlier) => earlier.values.has(dataId));
      if (!source) return `${this.graph.constant(tensor, this.read(dataId))}:0`;
      phase.values.set(dataId, `${this.graph.read(this.carry(tensor, source), tensor)}:0`);
    }
    return phase.values.get(dataId)!;
  }

  private carry(tensor: tf.TensorInfo, source: Phase): string {
    return getOrInsert(this.carried, tensor.dataId, () => {
      const handle = this.graph.variable(tensor);
      source.effects.push(this.graph.assign(handle, source.values.get(tensor.dataId)!, tensor));
      return handle;
    });
  }
}
