import * as tf from '@tensorflow/tfjs';
import { convBnAct } from '../layers/conv/conv-bn-act.js';
import { ghostConv } from '../layers/conv/ghost-conv.js';
import { bifpn } from '../layers/fusion/bifpn.js';
import { weightedFusion } from '../layers/fusion/weighted-fusion.js';
import { transition } from '../layers/sampling/transition.js';
import { Upsample } from '../layers/sampling/upsample.js';
import { connect } from '../layers/wiring.js';
import { range } from '../support/numbers.js';
import type { ElanWidths } from './architectures.js';
import type { Blueprint } from './blueprint.js';

type Wire = tf.SymbolicTensor;

function join(plan: Blueprint, name: string, inputs: Wire[]): Wire {
  const weighted = plan.spec.fusion === 'weighted';
  return connect(weighted ? weightedFusion({ name, mode: 'concat' }) : tf.layers.concatenate({ name }), inputs);
}

function aggregate(plan: Blueprint, name: string, x: Wire, widths: ElanWidths): Wire {
  const ghost = plan.spec.ghostNeckElan;
  const branches = plan.architecture.neckBranches;
  return plan.elan(`${name}_elan`, x, widths, { branches, ghostOut: ghost !== false, ghostShort: ghost === 'both' });
}

function topDown(plan: Blueprint, name: string, above: Wire, lateral: Wire, widths: ElanWidths): Wire {
  const unit = { filters: widths[2] };
  const reduced = plan.conv(`${name}_reduce`, above, unit);
  const upsampled = connect(new Upsample({ name: `${name}_upsample` }), reduced);
  const joined = join(plan, `${name}_fusion`, [plan.conv(`${name}_lateral`, lateral, unit), upsampled]);
  return aggregate(plan, name, joined, widths);
}

function bottomUp(plan: Blueprint, name: string, below: Wire, lateral: Wire, widths: ElanWidths): Wire {
  const { ghostNeckTransition: ghost, fusion } = plan.spec;
  const args = plan.common(`${name}_transition`);
  let joined: Wire;
  if (plan.architecture.downsampling === 'transition') {
    const branchFilters = plan.scaled(widths[2] / 2);
    joined = connect(transition({ ...args, branchFilters, ghost, weighted: fusion === 'weighted' }), [below, lateral]);
  } else {
    const down = (ghost ? ghostConv : convBnAct)({
      ...args,
      filters: plan.scaled(widths[2]),
      kernelSize: 3,
      strides: 2,
    });
    joined = join(plan, `${name}_fusion`, [connect(down, below), lateral]);
  }
  return aggregate(plan, name, joined, widths);
}

/** Mixes the backbone's P3, P4 and P5 maps into the three that the head reads. */
export function wireNeck(plan: Blueprint, levels: Wire[]): Wire[] {
  const { neck } = plan.architecture;
  const { activation, fusion, bifpnRepeats, seed } = plan.spec;
  if (typeof plan.spec.neck === 'function') return plan.ownPart('neck', plan.spec.neck, levels);
  if (fusion === 'bifpn') {
    const filters = plan.scaled(neck[1][2]);
    return range(bifpnRepeats).reduce((inputs) => bifpn(inputs, { filters, activation, seed }), levels);
  }
  const [p3, p4, p5] = levels;
  const up4 = topDown(plan, 'up4', p5, p4, neck[1]);
  const up3 = topDown(plan, 'up3', up4, p3, neck[0]);
  const down4 = bottomUp(plan, 'down4', up3, up4, neck[1]);
  return [up3, down4, bottomUp(plan, 'down5', down4, p5, neck[2])];
}
