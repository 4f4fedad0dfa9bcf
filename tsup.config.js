import { writeFileSync } from 'node:fs';
import { defineConfig } from 'tsup';
import { emitDeclarations } from './scripts/option-help.js';

// Both builds are unbundled: the entry points then share one copy of each class, and bundlers can drop whole files.
export default defineConfig(
  ['esm', 'cjs'].map((format) => ({
    entry: ['src/**/*.ts'],
    format,
    outDir: `dist/${format}`,
    outExtension: () => ({ js: '.js' }),
    bundle: false,
    splitting: false,
    clean: true,
    target: 'es2022',
    removeNodeProtocol: false,
    define: format === 'cjs' ? { 'import.meta.url': '__filename' } : {},
    async onSuccess() {
      emitDeclarations(`dist/${format}`);
      if (format === 'cjs') writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
    },
  })),
);
