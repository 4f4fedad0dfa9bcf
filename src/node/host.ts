import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { installHost } from '../support/host.js';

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
});
