import { ablate, presets } from 'tfjs-detection-layers';
import { loadDataset, useBackend } from 'tfjs-detection-layers/node';

await useBackend('auto');
const task = process.env.SLURM_ARRAY_TASK_ID;
const study = await ablate({
  variants: { YOLOv7: presets.yolov7, GCB: presets.gcb, LTCB: presets.ltcb },
  data: await loadDataset(process.argv[2]),
  model: { width: 0.25 },
  seeds: [1, 2, 3],
  epochs: 60,
  imageSize: 192,
  validateEvery: 3,
  folder: process.argv[3] ?? 'runs/study',
  job: task === undefined ? undefined : Number(task),
});
console.log(study.markdown);
