// Lets Node run the TypeScript source. Unlike `--import tsx` on Node 20, this also covers worker threads.
import { register as registerRequire } from 'tsx/cjs/api';
import { register as registerImport } from 'tsx/esm/api';

registerImport();
registerRequire();
