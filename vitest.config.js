import { fileURLToPath } from 'node:url';
import { defineConfig } from 'vitest/config';

const source = fileURLToPath(new URL('src', import.meta.url));

export default defineConfig({
  resolve: { alias: [{ find: /^tfjs-detection-layers(\/\w+)?$/, replacement: `${source}$1/index.ts` }] },
  test: {
    include: ['test/**/*.test.ts'],
    setupFiles: ['test/support/setup.ts'],
    // Native addons need a process of their own.
    pool: 'forks',
    execArgv: ['--import', new URL('scripts/typescript.js', import.meta.url).href],
    maxWorkers: 2,
    testTimeout: 300_000,
    hookTimeout: 300_000,
  },
});
