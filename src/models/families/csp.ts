// YOLOv5, YOLOv8, YOLO11 and YOLO26: one arrangement of strided convolutions and cross-stage partial (CSP) blocks.
import type * as tf from '@tensorflow/tfjs';
import { c2f, c3k2, type C3k2Args } from '../../layers/aggregation/c2f.js';
import { c3 } from '../../layers/aggregation/c3.js';
import { sppf } from '../../layers/aggregation/sppf.js';
import { c2psa } from '../../layers/attention/c2psa.js';
import { convBnAct, type ConvBnActArgs } from '../../layers/conv/conv-bn-act.js';
import { ghostConv } from '../../layers/conv/ghost-conv.js';
import { upsample } from '../../layers/sampling/upsample.js';
import { mapValues } from '../../support/collections.js';
import type { Stage } from '../backbones/backbone.js';
import type { Builder } from '../builder.js';
import { join, type NeckStep, pathAggregation } from '../necks.js';
import { type Level, levelNumber, LEVELS, type Pyramid, strideOf } from '../pyramid.js';
import { type Family, type Size, SIZES } from './family.js';
import { layouts } from './yolov7.js';

/** A block as the official descriptions list it, before scaling. */
interface ListedBlock extends Pick<C3k2Args, 'unit' | 'shortcut'> {
  repeats: number;
  /** Default: the width of its level. */
  filters?: number;
  /** The share of `filters` that is hidden. Default 1/2. */
  expansion?: number;
}

type Multiples = readonly [depth: number, width: number, maxFilters?: number];

interface Layout extends Pick<Family, 'head' | 'bins' | 'classBranch'> {
  title(size: Size): string;
  sizes: Record<Size, Multiples>;
  stem: Pick<ConvBnActArgs, 'kernelSize' | 'padding'>;
  block: (args: Omit<C3k2Args, 'unit'>) => tf.layers.Layer;
  backbone: Record<'p2' | 'p3' | 'p4' | 'p5', ListedBlock>;
  /** YOLO26's SPPF starts without an activation, and adds its input. */
  hasResidualPooling?: boolean;
  /** Whether C2PSA follows SPPF. */
  hasPsa?: boolean;
  /** Whether a 1×1 convolution comes before each upsampling. The bottom-up pass then joins that, and not the block. */
  hasReducers?: boolean;
  neck(level: Level, isLast: boolean): ListedBlock;
}

/** 128 at stride 4, up to 1024 at stride 32. */
const listedWidth = (level: Level): number => 32 * strideOf(level);

const finer = (level: Level): Level => LEVELS[levelNumber(level) - 2];

/** As Python rounds. */
const roundHalfToEven = (value: number): number => (value % 1 === 0.5 ? 2 * Math.round(value / 2) : Math.round(value));

/** Adds a layout's layers at the spec's size. */
class Wiring {
  constructor(
    private readonly layout: Layout,
    private readonly builder: Builder,
  ) {}

  filters(listed: number): number {
    const [, width, maxFilters = Infinity] = this.layout.sizes[this.builder.spec.size];
    return this.builder.scaled(Math.min(listed, maxFilters) * width);
  }

  private repeats(listed: number): number {
    const { size, depth } = this.builder.spec;
    return listed === 1 ? 1 : Math.max(1, roundHalfToEven(listed * this.layout.sizes[size][0] * depth));
  }

  /** A convolution to the width of `level`. */
  conv(name: string, x: tf.SymbolicTensor, level: Level, ghost: boolean, form: object = {}): tf.SymbolicTensor {
    const args = { ...this.builder.activated(name), filters: this.filters(listedWidth(level)), ...form };
    return this.builder.add(ghost ? ghostConv : convBnAct, args, x);
  }

  halve(prefix: string, x: tf.SymbolicTensor, level: Level, ghost: boolean): tf.SymbolicTensor {
    return this.conv(`${prefix}_transition`, x, level, ghost, { kernelSize: 3, strides: 2 });
  }

  block(prefix: string, x: tf.SymbolicTensor, level: Level, ghost: boolean, listed: ListedBlock): tf.SymbolicTensor {
    const { builder } = this;
    const { repeats, filters: width = listedWidth(level), expansion, ...form } = listed;
    const filters = this.filters(width);
    const args = { ...builder.activated(`${prefix}_block`), filters, repeats: this.repeats(repeats) };
    // There is no Ghost form of attention, so that block stays.
    if (ghost && form.unit !== 'attention') return builder.add(c3, { ...args, unit: 'ghost' }, x);
    // The letter decides this, whatever `width` and `depth` are.
    if (form.unit === 'bottleneck' && !['n', 's'].includes(builder.spec.size)) form.unit = 'c3k';
    return builder.add(
      this.layout.block,
      { ...args, ...form, ...(expansion && { hiddenFilters: filters * expansion }) },
      x,
    );
  }

  pool(x: tf.SymbolicTensor, level: Level): tf.SymbolicTensor {
    const { builder, layout } = this;
    const form = layout.hasResidualPooling ? ({ entryActivation: 'linear', shortcut: true } as const) : {};
    const filters = this.filters(listedWidth(level));
    const pooled = builder.add(sppf, { ...builder.activated('spp'), filters, ...form }, x);
    return layout.hasPsa
      ? builder.add(c2psa, { ...builder.activated('psa'), repeats: this.repeats(2) }, pooled)
      : pooled;
  }

  neck(pyramid: Pyramid): Pyramid {
    const { builder, layout } = this;
    const { ghostNeckElan, ghostNeckTransition: ghost } = builder.spec;
    const reduced = new Map<tf.SymbolicTensor, tf.SymbolicTensor>();
    const mix = ({ name, level }: NeckStep, inputs: tf.SymbolicTensor[]): tf.SymbolicTensor => {
      const listed = layout.neck(level, level === pyramid.at(-1)!.level);
      return this.block(name, join(builder, `${name}_fusion`, inputs), level, ghostNeckElan !== false, listed);
    };
    return pathAggregation(pyramid, {
      up: (step) => {
        const { name, level, previous, lateral } = step;
        const x = layout.hasReducers ? this.conv(`${name}_reduce`, previous, level, ghost) : previous;
        reduced.set(previous, x);
        return mix(step, [builder.add(upsample, { name: `${name}_upsample` }, x), lateral]);
      },
      down: (step) =>
        mix(step, [this.halve(step.name, step.previous, finer(step.level), ghost), reduced.get(step.lateral)!]),
    });
  }
}

function familyFrom(layout: Layout): Family<'csp'> {
  const wiring = (builder: Builder): Wiring => new Wiring(layout, builder);
  const stem: Stage = (builder, image) =>
    wiring(builder).conv('stem0', image, 'p1', false, { ...layout.stem, strides: 2 });
  const stages = mapValues(layout.backbone, (listed, key): Stage => (builder, input) => {
    const level = key as Level;
    const x = wiring(builder).halve(level, input, level, builder.spec.ghostBackboneTransition);
    return wiring(builder).block(level, x, level, builder.spec.ghostBackboneElan, listed);
  });
  const sizeRow = (size: Size): [Size, object] => {
    const [depth, width, maxFilters] = layout.sizes[size];
    return [size, { title: layout.title(size), depth, width, maxFilters }];
  };
  return {
    sizes: Object.fromEntries(SIZES.map(sizeRow)) as Family['sizes'],
    ghostTitles: { block: 'C3Ghost', transition: 'GhostConv' },
    levels: ['p3', 'p4', 'p5'],
    activation: 'silu',
    head: layout.head,
    anchorHead: 'plainAnchor',
    anchors: layouts.tiny.anchors,
    bins: layout.bins,
    classBranch: layout.classBranch,
    backboneName: 'csp',
    backbone: { stages: { p1: stem, ...stages } },
    firstAfterBackbone: 'spp',
    // Their backbones end in C2PSA. And YOLO26's SPPF adds its input, so a gate before it could not start as the identity.
    attendsAfterPooling: layout.hasPsa,
    pooling: (builder, { tensor, level }) => wiring(builder).pool(tensor, level),
    neck: (builder, pyramid) => wiring(builder).neck(pyramid),
    bifpnFilters: (builder) => wiring(builder).filters(listedWidth('p4')),
    refusal: ({ base, ghostNeckElan }) =>
      ghostNeckElan === 'both' && `ghostNeckElan must be true or false for "${base}", whose blocks have one Ghost form`,
    hyperparameters: {
      finalRateFactor: 0.01,
      mixup: 0,
      mosaicNine: 0,
      scale: [0.5, 1.5],
      translate: 0.1,
      objGain: 1,
      clsGain: 0.5,
    },
  };
}

const v5: Layout = {
  title: (size) => `YOLOv5${size}`,
  sizes: { n: [0.33, 0.25], s: [0.33, 0.5], m: [0.67, 0.75], l: [1, 1], x: [1.33, 1.25] },
  stem: { kernelSize: 6, padding: 2 },
  block: c3,
  backbone: { p2: { repeats: 3 }, p3: { repeats: 6 }, p4: { repeats: 9 }, p5: { repeats: 3 } },
  hasReducers: true,
  neck: (level) => ({ repeats: level === 'p2' ? 1 : 3, shortcut: false }),
  head: 'anchor',
};

const v8: Layout = {
  title: (size) => `YOLOv8${size}`,
  sizes: { n: [0.33, 0.25, 1024], s: [0.33, 0.5, 1024], m: [0.67, 0.75, 768], l: [1, 1, 512], x: [1, 1.25, 512] },
  stem: { kernelSize: 3 },
  block: c2f,
  backbone: {
    p2: { repeats: 3, shortcut: true },
    p3: { repeats: 6, shortcut: true },
    p4: { repeats: 6, shortcut: true },
    p5: { repeats: 3, shortcut: true },
  },
  neck: () => ({ repeats: 3, shortcut: false }),
  head: 'decoupled',
};

const light = { repeats: 2, unit: 'bottleneck' } as const;
const deep = { repeats: 2, unit: 'c3k' } as const;

const v11: Layout = {
  title: (size) => `YOLO11${size}`,
  sizes: { n: [0.5, 0.25, 1024], s: [0.5, 0.5, 1024], m: [0.5, 1, 512], l: [1, 1, 512], x: [1, 1.5, 512] },
  stem: { kernelSize: 3 },
  block: c3k2,
  backbone: {
    p2: { ...light, filters: 256, expansion: 1 / 4 },
    p3: { ...light, filters: 512, expansion: 1 / 4 },
    p4: deep,
    p5: deep,
  },
  hasPsa: true,
  neck: (_, isLast) => (isLast ? deep : light),
  head: 'decoupled',
  classBranch: 'separable',
};

export const yolov5 = familyFrom(v5);
export const yolov5u = familyFrom({ ...v5, title: (size) => `YOLOv5${size}u`, head: 'decoupled' });
export const yolov8 = familyFrom(v8);
export const yolo11 = familyFrom(v11);
export const yolo26 = familyFrom({
  ...v11,
  title: (size) => `YOLO26${size}`,
  hasResidualPooling: true,
  neck: (_, isLast) => (isLast ? { repeats: 1, unit: 'attention' } : deep),
  head: 'endToEnd',
  bins: 1,
});
