import { SingleBar } from 'cli-progress';
import type { ProgressBar } from '../support/host.js';

export function startProgressBar(total: number, done: number): ProgressBar {
  const bar = new SingleBar({
    format: '{bar} {percentage}% | {eta_formatted} left | {text}',
    barsize: 20,
    // Long enough to take in the pauses for validation.
    etaBuffer: 1000,
    linewrap: true,
    noTTYOutput: true,
    notTTYSchedule: 15_000,
  });
  bar.start(total, done, { text: 'starting' });
  return { update: (value, text) => bar.update(value, { text }), stop: () => bar.stop() };
}
