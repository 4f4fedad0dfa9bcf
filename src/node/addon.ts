// Finds and loads tfjs-node or tfjs-node-gpu, whose own loading fails or hangs on many of today's machines.
import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { createRequire } from 'node:module';
import { cpus } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import util from 'node:util';
import { isMainThread } from 'node:worker_threads';
import * as tf from '@tensorflow/tfjs';
import { BackendError, peerError } from '../support/errors.js';

const GPU_PACKAGE = '@tensorflow/tfjs-node-gpu';
const PURPOSE = 'The tensorflow backend';

/** Starts the addon, and makes it use CUDA's and cuDNN's kernels. It is all that runs in the child process. */
const CUDA_TRIAL = `
  require('node:util').isNullOrUndefined = (value) => value == null;
  const tf = require(process.argv[1]);
  tf.grad((x) => tf.sigmoid(tf.conv2d(x, tf.ones([3, 3, 4, 4]), 1, 'same')))(tf.ones([1, 8, 8, 4])).dataSync();
`;
/** What TensorFlow logs before it compiles every kernel anew, "which could take 30 minutes or longer". */
const CARD_TOO_NEW = /not built with CUDA kernel binaries compatible with compute capability ([\d.]*\d)\. /;

const run = util.promisify(execFile);
const isLoaded = (): boolean => Boolean(tf.findBackendFactory('tensorflow'));

/** Loads the native addon, which is resolved from the file `importer`. */
export class Addon {
  private readonly require: NodeJS.Require;
  /** Why CUDA is hidden from it, if it is. */
  private cudaFault?: Error;

  constructor(
    importer: string,
    private readonly trialSeconds = 120,
  ) {
    this.require = createRequire(importer);
  }

  load(): void {
    // The addon calls these two, which Node 23 removed.
    Object.assign(util, { isNullOrUndefined: (value: unknown) => value == null, isArray: Array.isArray });
    if (isLoaded()) return;
    const failures: unknown[] = [];
    for (const name of this.installedPackages()) {
      try {
        const folder = this.prepare(name);
        return this.requirePackage(name, folder);
      } catch (error) {
        failures.push(error);
      }
    }
    throw failures[0];
  }

  /**
   * For 'auto' on a GPU. Native code that hangs or crashes cannot be stopped or caught, and it takes the card's
   * memory for good. So where there is an NVIDIA card, another process goes first.
   */
  async loadIfCudaWorks(): Promise<void> {
    refuseEmulation();
    if (!isLoaded() && this.installedPackages().includes(GPU_PACKAGE) && (await hasNvidiaCard())) {
      this.cudaFault = await this.tryCuda();
      if (this.cudaFault) throw this.cudaFault;
    }
    this.load();
  }

  /** For 'auto' on the CPU: keeps the addon away from a card that failed its trial. */
  loadForCpu(): void {
    refuseEmulation();
    if (!this.cudaFault) return this.load();
    // Native code does not see a worker's environment.
    if (!isMainThread) throw this.cudaFault;
    const visible = process.env.CUDA_VISIBLE_DEVICES;
    process.env.CUDA_VISIBLE_DEVICES = '-1';
    try {
      this.load();
    } finally {
      if (visible === undefined) delete process.env.CUDA_VISIBLE_DEVICES;
      else process.env.CUDA_VISIBLE_DEVICES = visible;
    }
  }

  /** Throws if there is none. */
  private installedPackages(): string[] {
    const absences: unknown[] = [];
    const names = [GPU_PACKAGE, '@tensorflow/tfjs-node'].filter((name) => {
      try {
        return this.require.resolve(`${name}/package.json`);
      } catch (error) {
        absences.push(error);
      }
    });
    if (names.length === 0) throw peerError(PURPOSE, GPU_PACKAGE, absences[0]);
    return names;
  }

  /** Readies a package for loading, and gives its folder. */
  private prepare(name: string): string {
    const folder = dirname(this.require.resolve(`${name}/package.json`));
    if (!existsSync(join(folder, 'lib'))) {
      throw new BackendError(
        `${PURPOSE} needs the install script of ${name}, which has not run. ` +
          `Allow it with: npm install-scripts approve ${name} (npm 12 and later). Then run: npm rebuild ${name}`,
      );
    }
    // On Windows the script puts the library in the folder of Node's N-API version, but the binding is in napi-v8.
    // Windows also looks along the PATH.
    const home = ['deps/lib', `lib/napi-v${process.versions.napi}`]
      .map((path) => join(folder, path))
      .find((path) => existsSync(join(path, 'tensorflow.dll')));
    const path = process.env.PATH ?? '';
    if (home && !path.split(delimiter).includes(home)) process.env.PATH = home + delimiter + path;
    return folder;
  }

  private requirePackage(name: string, folder: string): void {
    try {
      this.require(folder);
    } catch (cause) {
      throw peerError(PURPOSE, name, cause);
    }
  }

  private async tryCuda(): Promise<Error | undefined> {
    const trial = run(process.execPath, ['-e', CUDA_TRIAL, this.prepare(GPU_PACKAGE)], {
      env: { ...process.env, TF_CPP_MIN_LOG_LEVEL: '1', TF_FORCE_GPU_ALLOW_GROWTH: 'true' },
      timeout: 1000 * this.trialSeconds,
      killSignal: 'SIGKILL',
    });
    let log = '';
    trial.child.stderr!.on('data', (text) => CARD_TOO_NEW.test((log += text)) && trial.child.kill('SIGKILL'));
    const failure = await trial.then(
      () => undefined,
      (error: { killed: boolean; signal: string | null }) => error,
    );
    const capability = CARD_TOO_NEW.exec(log)?.[1];
    if (capability)
      return new BackendError(`The card, of compute capability ${capability}, is newer than TensorFlow's CUDA.`);
    if (!failure) return undefined;
    if (failure.killed) return new BackendError(`A trial of CUDA did not finish in ${this.trialSeconds} s.`);
    const cause = failure.signal ?? /^\w*Error: .*/m.exec(log)?.[0] ?? log.trim().split('\n').at(-1);
    return new BackendError(`A trial of CUDA failed (${cause}).`);
  }
}

const hasNvidiaCard = (): Promise<boolean> =>
  run('nvidia-smi', ['-L'], { timeout: 30_000 }).then(
    () => true,
    () => false,
  );

/** libtensorflow for x86-64 needs AVX, and dies of an illegal instruction where an emulator lacks it. */
function refuseEmulation(): void {
  const model = cpus()[0]?.model ?? '';
  if (!isLoaded() && process.arch === 'x64' && /Apple|Snapdragon/i.test(model))
    throw new BackendError(`This Node is for x86-64, and is emulated on ${model}. Install the one for arm64.`);
}
