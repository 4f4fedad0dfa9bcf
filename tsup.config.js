import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { defineConfig } from 'tsup';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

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
      execFileSync(process.execPath, [tsc, '--emitDeclarationOnly', '--noCheck', '--outDir', `dist/${format}`], {
        stdio: 'inherit',
      });
      if (format === 'cjs') writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
    },
  })),
);
