import sharp from 'sharp';
import type { Detection, RgbImage } from 'tfjs-detection-layers';

const LONGER_SIDE = 768;
const COLOURS = ['#56b4e9', '#f0e442', '#ffffff', '#cc79a7', '#e69f00', '#009e73'];

const escapeXml = (text: string): string =>
  text.replace(/\p{Cc}/gu, ' ').replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** Writes the picture with its boxes and labels drawn on it. */
export async function writePicture(path: string, image: RgbImage, detections: Detection[]): Promise<void> {
  const scale = LONGER_SIDE / Math.max(image.width, image.height);
  const [width, height] = [image.width, image.height].map((side) => Math.max(1, Math.round(side * scale)));
  const marks = detections.map(({ box, classId, label, score }) => {
    const [x1, y1, x2, y2] = box.map((edge) => edge * scale);
    const colour = COLOURS[classId % COLOURS.length];
    return `<rect x="${x1}" y="${y1}" width="${x2 - x1}" height="${y2 - y1}" fill="none" stroke="${colour}" stroke-width="3"/>
      <text x="${x1 + 3}" y="${Math.max(18, y1 - 6)}" fill="${colour}" stroke="black" stroke-width="4" paint-order="stroke">
      ${escapeXml(label)} ${score.toFixed(2)}</text>`;
  });
  const overlay = `<svg width="${width}" height="${height}" font-family="sans-serif" font-size="17">${marks.join('')}</svg>`;
  await sharp(image.data, { raw: { width: image.width, height: image.height, channels: 3 } })
    .resize(width, height, { fit: 'fill' })
    .composite([{ input: Buffer.from(overlay) }])
    .toFile(path);
}
