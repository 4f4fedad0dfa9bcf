import type { LayersModel } from '@tensorflow/tfjs';
import {
  createDetector,
  type Detection,
  detectionsToCsv,
  type Detector,
  gradCam,
  type HeatMap,
  loadModel,
  type Scan,
  useBackend,
} from 'tfjs-detection-layers';
import { elements } from './elements.js';
import { camera, fromFiles, type Medium, picture } from './media.js';
import { download, showCounts, showPicture } from './view.js';

let model: LayersModel | undefined;
let detector: Detector | undefined;
let usualIou = Number(elements.iou.defaultValue);
let media: Medium[] = [];
let shown: { picture: ImageBitmap; scan?: Scan; heatMap?: HeatMap } | undefined;

const say = (text: string): void => void (elements.status.textContent = text);
const whatIsMissing = (): string =>
  model ? 'This file does not say what size the model was trained at. Enter that size.' : 'Open a model.';
const current = (): Medium | undefined => media[elements.shown.selectedIndex];

/** Work takes turns, so that nothing is disposed while it is in use. */
let queue = Promise.resolve();
function inTurn(work: () => Promise<unknown>): void {
  queue = queue.then(async () => {
    elements.error.textContent = '';
    await work().catch((error: Error) => {
      say('');
      elements.error.textContent = error.message;
    });
  });
}

function select(scan?: Scan): Detection[] {
  const { score, iou, agnostic } = elements;
  return (
    scan?.select({
      scoreThreshold: score.valueAsNumber,
      iouThreshold: iou.valueAsNumber,
      classAgnostic: agnostic.checked,
    }) ?? []
  );
}

/** Needs no model, which is why the sliders respond at once. */
function redraw(): void {
  elements.scoreValue.textContent = elements.score.valueAsNumber.toFixed(2);
  elements.iouValue.textContent = elements.iou.valueAsNumber.toFixed(2);
  if (!shown) return;
  const detections = select(shown.scan);
  showPicture(shown.picture, detections, shown.heatMap);
  showCounts(detections, detector?.classes ?? []);
}

function scanOf(frame: ImageBitmap): Promise<Scan> | undefined {
  async function onProgress({ done, total }: { done: number; total: number }): Promise<void> {
    say(`Tile ${done} of ${total}`);
    // Lets the page paint.
    await new Promise((resolve) => setTimeout(resolve));
  }
  return detector?.scan(frame, {
    scoreThreshold: Number(elements.score.min),
    tiles: elements.tiles.checked && { onProgress },
  });
}

let isLookQueued = false;
function lookSoon(): void {
  if (!isLookQueued) inTurn(() => ((isLookQueued = false), look()));
  isLookQueued = true;
}

async function look(): Promise<void> {
  const medium = current();
  if (!medium) return say(detector ? 'Open pictures, a video or the camera.' : whatIsMissing());
  const frame = await medium.grab();
  try {
    const started = performance.now();
    const scan = await scanOf(frame);
    if (scan) elements.fps.textContent = (1000 / (performance.now() - started)).toFixed(1);
    const heatMap =
      model && detector && elements.heat.checked
        ? await gradCam(model, frame, { imageSize: elements.size.valueAsNumber })
        : undefined;
    shown?.picture.close();
    shown = { picture: frame, scan, heatMap };
  } catch (error) {
    frame.close();
    throw error;
  }
  redraw();
  say(detector ? `${medium.name}, ${frame.width} × ${frame.height}` : whatIsMissing());
  if (medium.video?.paused === false) requestAnimationFrame(lookSoon);
}

async function prepare(next: LayersModel): Promise<void> {
  say('Preparing the model…');
  const prepared = await createDetector(next, { imageSize: elements.size.valueAsNumber });
  // A one-to-one head needs no suppression.
  if (prepared.iouThreshold !== usualIou) elements.iou.valueAsNumber = usualIou = prepared.iouThreshold;
  detector?.dispose();
  if (model !== next) model?.dispose();
  [model, detector] = [next, prepared];
  await look();
}

async function openModel(source: string | File[]): Promise<void> {
  say('Loading the model…');
  const next = await loadModel(source);
  const trainedAt = Object(next.getUserDefinedMetadata()).tfjsDetectionLayers?.imageSize ?? 640;
  if (trainedAt === 'unknown') return askForSize(next);
  const [height, width = height] = [trainedAt].flat();
  elements.size.valueAsNumber = Math.max(height, width);
  await prepare(next);
}

/** Nothing is detected until the size is entered, since a guess would give wrong counts. */
async function askForSize(next: LayersModel): Promise<void> {
  detector?.dispose();
  model?.dispose();
  [model, detector] = [next, undefined];
  elements.size.value = '';
  elements.size.focus();
  await look();
}

async function openMedia(next: Medium[]): Promise<void> {
  for (const medium of media) medium.close?.();
  media = next;
  elements.shown.replaceChildren();
  for (const { name } of media) elements.shown.add(new Option(name));
  Object.assign(elements.pause, { disabled: !current()?.video, textContent: 'Pause' });
  await look();
}

async function togglePause(): Promise<void> {
  const { video } = current()!;
  await (video!.paused ? video!.play() : video!.pause());
  elements.pause.textContent = video!.paused ? 'Play' : 'Pause';
  lookSoon();
}

/** Of every open picture, or of the video's frame that is shown. */
async function results(): Promise<{ name: string; detections: Detection[] }[]> {
  if (!detector) throw new Error(whatIsMissing());
  if (media.length === 0) throw new Error('Open a picture first.');
  const all = [];
  for (const medium of media) {
    say(`Exporting ${medium.name}`);
    const frame = medium === current() ? undefined : await medium.grab();
    const scan = frame ? await scanOf(frame)!.finally(() => frame.close()) : shown?.scan;
    all.push({ name: medium.name, detections: select(scan) });
  }
  say('Exported.');
  return all;
}

async function start(): Promise<void> {
  const { backend, device, isGpu } = await useBackend('webgpu').catch(() => useBackend('wasm', { wasmPath: '/' }));
  elements.backend.textContent =
    backend === 'webgpu'
      ? `Backend: WebGPU on ${device}${isGpu ? '' : ', which is no GPU'}.`
      : 'Backend: wasm on the CPU, since WebGPU is not available.';
  const last = await fetch('last/picture.png');
  if (!last.ok) return look();
  await openMedia([picture('picture.png', await last.blob())]);
  await openModel('last/best/');
}

function onFiles(input: HTMLInputElement, open: (files: File[]) => Promise<void>): void {
  input.onchange = () => {
    const files = [...input.files!];
    if (files.length > 0) inTurn(() => open(files));
  };
}

onFiles(elements.model, openModel);
onFiles(elements.media, async (files) => openMedia(await fromFiles(files)));
for (const control of [elements.score, elements.iou, elements.agnostic]) control.oninput = redraw;
for (const control of [elements.heat, elements.tiles, elements.shown]) control.onchange = lookSoon;
elements.size.onchange = () => inTurn(async () => model && prepare(model));
elements.camera.onclick = () => inTurn(async () => openMedia([await camera()]));
elements.pause.onclick = () => inTurn(togglePause);
// The byte-order mark tells Excel that the file is UTF-8.
elements.csv.onclick = () =>
  inTurn(async () => download('detections.csv', `\ufeff${detectionsToCsv(await results())}`));
elements.json.onclick = () => inTurn(async () => download('detections.json', JSON.stringify(await results(), null, 1)));

redraw();
inTurn(start);
