import { colourHeatMap, countByClass, type Detection, drawDetections, type HeatMap } from 'tfjs-detection-layers';
import { elements } from './elements.js';

/** The canvas's longer side. Labels stay sharp on a small picture, and a large one draws quickly. */
const SIDE = 1400;

export function showPicture(picture: ImageBitmap, detections: Detection[], heatMap?: HeatMap): void {
  const { view } = elements;
  const scale = SIDE / Math.max(picture.width, picture.height);
  Object.assign(view, { width: picture.width * scale, height: picture.height * scale, hidden: false });
  const context = view.getContext('2d')!;
  context.drawImage(picture, 0, 0, view.width, view.height);
  if (heatMap) {
    const layer = new OffscreenCanvas(heatMap.width, heatMap.height);
    layer.getContext('2d')!.putImageData(new ImageData(colourHeatMap(heatMap).data, heatMap.width), 0, 0);
    context.drawImage(layer, 0, 0, view.width, view.height);
  }
  drawDetections(context, detections, { scale, labels: detections.length <= 100 });
}

export function showCounts(detections: Detection[], classes: readonly string[]): void {
  const cell = (tag: 'th' | 'td', textContent: string): HTMLElement =>
    Object.assign(document.createElement(tag), { textContent });
  const rows = Object.entries(countByClass(detections, classes.length > 12 ? [] : classes)).map(([name, count]) => {
    const row = document.createElement('tr');
    row.append(Object.assign(cell('th', name), { scope: 'row' }), cell('td', String(count)));
    return row;
  });
  elements.counts.tBodies[0].replaceChildren();
  for (const row of rows) elements.counts.tBodies[0].append(row);
  elements.total.textContent = String(detections.length);
}

export function download(name: string, text: string): void {
  const href = URL.createObjectURL(new Blob([text]));
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
