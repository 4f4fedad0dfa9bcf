// What VOC and COCO share: boxes in pixels, classes by name, and a note of the size that was labelled.
import type { Size } from '../../boxes/box.js';
import type { SampleObject } from '../dataset.js';
import { ObjectList, TOLERANCE } from './object-list.js';
import type { Place, Report } from './report.js';

export interface NamedObject extends Omit<SampleObject, 'classId'> {
  place: Place;
  name: string;
}

export interface PixelLabels {
  place: Place;
  /** The image's name, as written. */
  fileName?: string;
  size?: Size;
  objects: NamedObject[];
}

/** Editors and systems differ in the code points of accents, and in the kind and number of spaces. */
export const cleanName = (name: string): string => name.trim().replace(/\s+/g, ' ').normalize();

export function declaredSize(width: unknown, height: unknown): Size | undefined {
  const size = { width: Number(width), height: Number(height) };
  return size.width > 0 && size.height > 0 ? size : undefined;
}

/** The objects that `labels` give an image of the true size `image`. */
export function placeObjects(
  labels: PixelLabels,
  image: Size,
  classIds: ReadonlyMap<string, number>,
  report: Report,
): SampleObject[] {
  const { size = image } = labels;
  if (!labels.size) report.warn(labels.place, 'it gives no image size, so the size was taken from the image');
  if (size.width !== image.width || size.height !== image.height) {
    const doubt = size.width === image.height && size.height === image.width ? 'turned' : 'resized';
    const sizes = `it is for ${size.width}×${size.height} pixels, but the upright image has ${image.width}×${image.height}`;
    report.fault(labels.place, `${sizes}. Either the size is wrong, or the image was ${doubt} and the boxes were not`);
    return [];
  }
  const edges = labels.objects.flatMap(({ box }) => box);
  if (edges.every((edge) => edge <= 1 + TOLERANCE) && !edges.every(Number.isInteger)) {
    report.fault(labels.place, 'its boxes are fractions of the image, and must be in pixels');
    return [];
  }

  const list = new ObjectList(image, report);
  for (const { place, name, ...object } of labels.objects) {
    const classId = classIds.get(name);
    if (classId === undefined) report.fault(place, `the class ${JSON.stringify(name)} is not in the class list`);
    else if (!labels.size && list.overhang(object.box) > TOLERANCE)
      report.fault(
        place,
        `the box lies far outside the image of ${image.width}×${image.height}, and may be for another size`,
      );
    else list.add(place, { ...object, classId });
  }
  return list.objects;
}
