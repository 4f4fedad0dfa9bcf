const byId = <Element extends HTMLElement>(id: string): Element => document.getElementById(id) as Element;
const input = byId<HTMLInputElement>;

export const elements = {
  backend: byId('backend'),
  status: byId('status'),
  error: byId('error'),
  view: byId<HTMLCanvasElement>('view'),
  counts: byId<HTMLTableElement>('counts'),
  total: byId('total'),
  fps: byId('fps'),
  score: input('score'),
  scoreValue: byId('score-value'),
  iou: input('iou'),
  iouValue: byId('iou-value'),
  agnostic: input('agnostic'),
  heat: input('heat'),
  tiles: input('tiles'),
  model: input('model'),
  size: input('size'),
  media: input('media'),
  shown: byId<HTMLSelectElement>('shown'),
  camera: byId('camera'),
  pause: byId<HTMLButtonElement>('pause'),
  csv: byId('csv'),
  json: byId('json'),
};
