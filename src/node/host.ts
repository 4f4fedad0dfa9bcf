import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installHost } from '../support/host.js';
import { DiskFolder } from './disk-folder.js';
import { encodePng } from './image-files.js';
import { startProgressBar } from './progress-bar.js';
import { ThreadPool } from './thread-pool.js';

installHost({
  withTemporaryFile(name, content, use) {
    const folder = mkdtempSync(join(tmpdir(), 'tfjs-detection-layers-'));
    try {
      writeFileSync(join(folder, name), content);
      return use(folder);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  },
  openFolder: (path) => new DiskFolder(path),
  readFile,
  startPictureWorkers: (count) => new ThreadPool(count),
  encodePng,
  isTerminal: process.stderr.isTTY === true,
  startProgressBar,
});
