import { createRequire } from 'node:module';
import { availableParallelism } from 'node:os';
import { pathToFileURL } from 'node:url';
import { Worker } from 'node:worker_threads';
import { BackendError, type ErrorFields, errorWith, messageOf } from '../support/errors.js';
import type { WorkerPool } from '../support/host.js';
import { clamp, range } from '../support/numbers.js';

/** A posted error arrives as a plain `Error`, so the class and the fields of one of ours are posted beside it. */
export type Reply = { output: unknown } | { error: unknown; fields?: ErrorFields };

function errorOf({ error, fields }: Extract<Reply, { error: unknown }>): unknown {
  if (!fields) return error;
  const { message, stack, cause } = error as Error;
  return Object.assign(errorWith({ ...fields, cause }, message), { stack });
}

interface Thread {
  worker: Worker;
  /** A thread answers in the order that it was asked. */
  waiting: ((reply: Reply) => void)[];
}

function workerScript(): URL {
  try {
    return pathToFileURL(createRequire(import.meta.url).resolve('./picture-worker.js'));
  } catch (cause) {
    throw new BackendError(
      "The worker threads' script is missing. Keep this package out of your bundle, or set `workers: 0`.",
      { cause },
    );
  }
}

/**
 * Tasks are posted at once and queue in their thread. A pool that hands out work as threads come free would stand
 * still whenever a native step blocks the event loop.
 */
export class ThreadPool implements WorkerPool {
  private readonly threads: Thread[];
  private failure?: Reply;

  constructor(count = clamp(availableParallelism() - 1, 1, 8)) {
    const script = workerScript();
    // A worker that is given the file itself refuses to start under `node --input-type`.
    const entry = new URL(`data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(script)};`)}`);
    this.threads = range(count).map(() => {
      const thread: Thread = { worker: new Worker(entry), waiting: [] };
      thread.worker.on('message', (reply: Reply) => thread.waiting.shift()?.(reply));
      thread.worker.on('error', (cause) => this.fail(new BackendError(messageOf(cause), { cause })));
      return thread;
    });
  }

  async run(task: string, input: unknown): Promise<unknown> {
    const { worker, waiting } = this.threads.reduce((a, b) => (b.waiting.length < a.waiting.length ? b : a));
    const reply =
      this.failure ??
      (await new Promise<Reply>((resolve) => {
        worker.postMessage({ task, input });
        waiting.push(resolve);
      }));
    if ('error' in reply) throw errorOf(reply);
    return reply.output;
  }

  async close(): Promise<void> {
    this.fail(new BackendError('The worker threads have been closed.'));
    // Ending a thread while sharp works for it can crash the process, so each is asked to stop between tasks.
    await Promise.all(
      this.threads
        .filter(({ worker }) => worker.threadId !== -1)
        .map(({ worker }) => new Promise((resolve) => worker.once('exit', resolve).postMessage('stop'))),
    );
  }

  private fail(error: unknown): void {
    this.failure ??= { error };
    for (const { waiting } of this.threads) for (const settle of waiting.splice(0)) settle(this.failure);
  }
}
