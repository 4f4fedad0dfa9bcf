// Lets processes that share a file system agree on who works in a folder. Claims are numbered files, and the highest
// counts. None is ever deleted, so of two processes that take over from a dead one, only one can create the next.
import { randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, stat, utimes, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';

const HEARTBEAT_MS = 10_000;
/** How long a claim from another machine outlives its last heartbeat. A native step holds heartbeats up. */
const EXPIRY_MS = 10 * 60_000;

/** Tells this process from an earlier one with its id, as in a restarted container. */
const startToken = randomUUID();

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EPERM';
  }
}

async function isAlive(claim: string): Promise<boolean> {
  if (Date.now() - (await stat(claim)).mtimeMs > EXPIRY_MS) return false;
  const [host, pid, token] = (await readFile(claim, 'utf8')).split('\n');
  if (host !== hostname() || !token) return true;
  return Number(pid) === process.pid ? token === startToken : isRunning(Number(pid));
}

export async function claimFolder(folder: string): Promise<(() => Promise<void>) | undefined> {
  const claims = join(folder, '.claims');
  await mkdir(claims, { recursive: true });
  const latest = Math.max(0, ...(await readdir(claims)).map(Number).filter(Number.isInteger));
  if (latest > 0 && (await isAlive(join(claims, String(latest))))) return undefined;

  const ours = join(claims, String(latest + 1));
  try {
    await writeFile(ours, [hostname(), process.pid, startToken].join('\n'), { flag: 'wx' });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EEXIST') return undefined;
    throw error;
  }

  // A failed heartbeat must not end a run: the next may succeed, and a lost folder shows at the next write.
  let beats = Promise.resolve();
  const stamp = (time: Date): Promise<void> => (beats = beats.then(() => utimes(ours, time, time)).catch(() => {}));
  const heartbeat = setInterval(() => stamp(new Date()), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(heartbeat);
    return stamp(new Date(0));
  };
}
