import { randomUUID } from 'node:crypto';
import { link, mkdir, open, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { messageOf } from '../support/errors.js';
import type { Content, Folder } from '../support/host.js';
import { claimFolder } from './claim.js';

const UNFINISHED = /^\.[0-9a-f-]{36}\.tmp$/;

const ignoring =
  (code: string) =>
  (error: NodeJS.ErrnoException): undefined => {
    if (error.code !== code) throw error;
  };

export class DiskFolder implements Folder {
  readonly path: string;

  constructor(path: string) {
    this.path = resolve(path);
  }

  at(name: string): DiskFolder {
    return new DiskFolder(join(this.path, name));
  }

  async list(): Promise<string[]> {
    const names = await readdir(this.path).catch(ignoring('ENOENT'));
    return (names ?? []).filter((name) => !name.startsWith('.'));
  }

  read(name: string): Promise<Uint8Array | undefined> {
    return readFile(join(this.path, name)).catch(ignoring('ENOENT'));
  }

  write(name: string, content: Content): Promise<void> {
    return this.publish(name, content, rename);
  }

  create(name: string, content: Content): Promise<void> {
    return this.publish(name, content, (from, to) => link(from, to).catch(ignoring('EEXIST')));
  }

  remove(name: string): Promise<void> {
    return rm(join(this.path, name), { force: true });
  }

  async claim(): Promise<(() => Promise<void>) | undefined> {
    const release = await claimFolder(this.path);
    if (!release) return undefined;
    // Nobody else writes here now, so these were left by a process that was killed.
    for (const entry of await readdir(this.path, { recursive: true, withFileTypes: true })) {
      if (UNFINISHED.test(entry.name)) await rm(join(entry.parentPath, entry.name));
    }
    return release;
  }

  private async publish(name: string, content: Content, move: typeof rename): Promise<void> {
    const path = join(this.path, name);
    const temporary = join(dirname(path), `.${randomUUID()}.tmp`);
    try {
      await mkdir(dirname(path), { recursive: true });
      const file = await open(temporary, 'w');
      await writeFile(file, content)
        .then(() => file.sync())
        .finally(() => file.close());
      await move(temporary, path);
    } catch (cause) {
      throw new Error(`${path}: cannot be written (${messageOf(cause)}). Any earlier version is whole.`, { cause });
    } finally {
      await rm(temporary, { force: true }).catch(ignoring('ENOTDIR'));
    }
  }
}
