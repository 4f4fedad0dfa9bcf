// Who holds a claim, and whether they still run.
import { existsSync, readFileSync, readlinkSync } from 'node:fs';
import { hostname } from 'node:os';

export interface Owner {
  /** Where `pid` has its meaning. On Linux, containers and boots that share a host name differ in it. */
  machine: string;
  pid: number;
  /** Only on Linux. The start time tells a thread from a later one with its id. */
  thread?: { path: string; started: string };
}

/** Undefined if the system has no such entry. */
function fromProc(read: (path: string, encoding: 'utf8') => string, path: string): string | undefined {
  try {
    return read(`/proc/${path}`, 'utf8').trim();
  } catch {
    return undefined;
  }
}

/** Undefined once the thread has ended. See proc_pid_stat(5). */
function startOf(threadPath: string): string | undefined {
  const [state, ...fields] = fromProc(readFileSync, `${threadPath}/stat`)?.split(') ').at(-1)!.split(' ') ?? [];
  return state === 'Z' ? undefined : fields[18];
}

export function thisOwner(): Owner {
  const machine = [
    hostname(),
    fromProc(readFileSync, 'sys/kernel/random/boot_id'),
    fromProc(readlinkSync, 'self/ns/pid'),
  ];
  // Read synchronously, since an asynchronous read would name a thread of libuv's pool.
  const path = fromProc(readlinkSync, 'thread-self');
  const started = path && startOf(path);
  return { machine: machine.join(' '), pid: process.pid, ...(started && { thread: { path, started } }) };
}

/** Undefined if it cannot be told from here. A suspended owner still runs. */
export function isRunning({ machine, pid, thread }: Owner): boolean | undefined {
  if (machine !== thisOwner().machine) return undefined;
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ESRCH') return false;
  }
  // Other users' processes may be hidden.
  return thread && existsSync(`/proc/${pid}/stat`) ? startOf(thread.path) === thread.started : undefined;
}
