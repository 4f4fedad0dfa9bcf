// How a weight's path in one of our layers becomes its key in a PyTorch file.

const PARTS: Record<string, string | undefined> = { primary: 'cv1', cheap: 'cv2' };

const TENSORS: Record<string, string | undefined> = {
  kernel: 'weight',
  depthwise_kernel: 'weight',
  gamma: 'weight',
  beta: 'bias',
  moving_mean: 'running_mean',
  moving_variance: 'running_var',
};

/** A path with the official names of its parts, such as `cv2/conv/depthwise_kernel` for a GhostConv's cheap kernel. */
export const officialPath = (path: string): string => path.replace(/[^/]+/g, (part) => PARTS[part] ?? part);

/** Such as `m.0.cv1.bn.weight` for `m/0/cv1/bn/gamma`. */
export const officialKey = (path: string): string =>
  officialPath(path)
    .replace(/[^/]+$/, (name) => TENSORS[name] ?? name)
    .replaceAll('/', '.');
