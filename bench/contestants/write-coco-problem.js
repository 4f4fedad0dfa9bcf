import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cocoProblem } from '../coco-problem.js';
import { settings } from '../measure.js';

writeFileSync(join(settings.folder, 'problem.json'), JSON.stringify(cocoProblem(settings.images)));
console.log('{}');
