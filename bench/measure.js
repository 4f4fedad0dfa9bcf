export const settings = process.argv[2]?.startsWith('{') ? JSON.parse(process.argv[2]) : {};

export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

const peakMb = () => (process.resourceUsage().maxRSS * 1024) / 1e6;

/** Prints a result for main.js. */
export function report(result) {
  console.log(JSON.stringify({ peakMb: peakMb(), ...result }));
}

/**
 * Times `prepare` with the first call of the function that it returns, makes one more call to warm up, times the
 * repeats, and reports the result.
 */
export async function measure(device, prepare, notes = () => ({})) {
  const timed = async (action) => {
    const [started, usage] = [performance.now(), process.cpuUsage()];
    await action();
    const { user, system } = process.cpuUsage(usage);
    return { ms: performance.now() - started, cpuMs: (user + system) / 1000 };
  };
  let step;
  const { ms: firstMs } = await timed(async () => (step = await prepare())());
  await step();
  const laps = [];
  while (laps.length < settings.repeats) laps.push(await timed(step));
  const [times, cpuTimes] = [laps.map(({ ms }) => ms), laps.map(({ cpuMs }) => cpuMs)];
  report({ device, firstMs, times, cpuTimes, peakMb: peakMb(), notes: await notes(step) });
}
