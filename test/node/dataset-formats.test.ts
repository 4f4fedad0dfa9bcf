import { readdirSync, truncateSync } from 'node:fs';
import { basename, join } from 'node:path';
import fc from 'fast-check';
import sharp from 'sharp';
import { formatDatasetSummary, loadDataset, summarizeDataset } from 'tfjs-detection-layers/node';
import { expect, test } from 'vitest';
import { trainingTargets } from '../../src/data/dataset.js';
import { Random } from '../../src/support/random.js';
import { temporaryFolder } from '../support/folders.js';

const [WIDTH, HEIGHT] = [80, 40];
const CLASSES = ['010', 'bud & <flower>', 'épi'];

function noise(format, seed = 1) {
  const random = new Random(seed);
  const data = Uint8Array.from({ length: WIDTH * HEIGHT * 3 }, () => random.index(256));
  return sharp(data, { raw: { width: WIDTH, height: HEIGHT, channels: 3 } })
    .toFormat(format)
    .toBuffer();
}
const png = await noise('png');

const escaped = (name) => name.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const vocObject = ({ box, classId }, extra = '') =>
  `<object>\n<name>${escaped(CLASSES[classId])}</name>${extra}\n<bndbox>${['xmin', 'ymin', 'xmax', 'ymax'].map((tag, i) => `<${tag}>${box[i]}</${tag}>`).join(' ')}</bndbox>\n</object>\n`;
const vocFile = (body, size = [WIDTH, HEIGHT]) =>
  `<?xml version="1.0"?>\n<annotation>\n<filename>stale.png</filename><size><width>${size[0]}</width><height>${size[1]}</height></size>\n${body}</annotation>\n`;
const voc = ({ objects }) => vocFile(objects.map((object) => vocObject(object)).join(''));
const yolo = ({ objects }) =>
  objects
    .map(
      ({ classId, box: [x1, y1, x2, y2] }) =>
        `${classId} ${(x1 + x2) / 2 / WIDTH} ${(y1 + y2) / 2 / HEIGHT} ${(x2 - x1) / WIDTH} ${(y2 - y1) / HEIGHT}\n`,
    )
    .join('');

function coco(images, ids, extraCategories = []) {
  return {
    categories: [
      ...extraCategories,
      ...CLASSES.map((name, classId) => ({ id: ids[classId], name, supercategory: 'crop' })).reverse(),
    ],
    images: images.map(({ stem }, id) => ({ id, file_name: `${stem}.png`, width: WIDTH, height: HEIGHT })),
    annotations: images.flatMap(({ objects }, id) =>
      objects.map(({ classId, box: [x1, y1, x2, y2] }) => ({
        image_id: id,
        category_id: ids[classId],
        bbox: [x1, y1, x2 - x1, y2 - y1],
      })),
    ),
  };
}
const pretty = (json) => JSON.stringify(json, null, 1);

/** Each layout's files for one split. */
const layouts = {
  'YOLO with data.yaml': (split, images) => [
    ['data.yaml', `train: images/train\nval: images/val\nnames: ${JSON.stringify(CLASSES)}\n`],
    ...images.flatMap((image) => [
      [`images/${split}/${image.stem}.png`, png],
      [`labels/${split}/${image.stem}.txt`, yolo(image)],
    ]),
  ],
  'the official VOC': (split, images) => [
    ['classes.txt', CLASSES.join('\n')],
    [`VOC2007/ImageSets/Main/${split}.txt`, images.map(({ stem }) => `${split}${stem}\n`).join('')],
    ...images.flatMap((image) => [
      [`VOC2007/JPEGImages/${split}${image.stem}.png`, png],
      [`VOC2007/SegmentationClass/${split}${image.stem}.png`, png],
      [`VOC2007/Annotations/${split}${image.stem}.xml`, voc(image)],
    ]),
  ],
  "Roboflow's VOC": (split, images) => [
    ['classes.txt', CLASSES.join('\n')],
    ...images.flatMap((image) => [
      [`${split}/${image.stem}.png`, png],
      [`${split}/${image.stem}.xml`, voc(image)],
    ]),
  ],
  'the official COCO': (split, images) => [
    [`annotations/instances_${split}2017.json`, pretty(coco(images, [2, 9, 10]))],
    [`annotations/person_keypoints_${split}2017.json`, pretty(coco(images, [1, 2, 3]))],
    ...images.map(({ stem }) => [`${split}2017/${stem}.png`, png]),
  ],
  "Roboflow's COCO": (split, images) => [
    [
      `${split}/_annotations.coco.json`,
      pretty(coco(images, split === 'train' ? [1, 2, 3] : [3, 1, 2], [{ id: 0, name: 'crop', supercategory: 'none' }])),
    ],
    ...images.map(({ stem }) => [`${split}/${stem}.png`, png]),
  ],
};

const habits = {
  windows: ([path, content]) => [path, content === png ? png : `\ufeff${content.replaceAll('\n', '\r\n')}`],
  oldMac: ([path, content]) => [path, content === png ? png : content.replaceAll('\n', '\r')],
  loose: ([path, content]) => [
    path,
    content === png || /classes/.test(path) ? content : `\n${content.replaceAll('\n', '\t \n\n')}`,
  ],
  capitals: ([path, content]) => [path.replace(/\.\w+$/, (extension) => extension.toUpperCase()), content],
  decomposed: ([path, content]) => [content === png ? path.normalize('NFD') : path, content],
  clean: (file) => file,
};

const anyObject = fc
  .tuple(fc.nat(100), fc.nat(50), fc.integer({ min: 8, max: 200 }), fc.integer({ min: 8, max: 100 }), fc.nat(2))
  .map(([x, y, width, height, classId]) => ({
    box: [x, y, x + width, y + height].map((quarters) => quarters / 4),
    classId,
  }));
// Both splits use the same names, as numbered exports do.
const anySplit = fc
  .array(fc.uniqueArray(anyObject, { maxLength: 3, selector: JSON.stringify }), { minLength: 1, maxLength: 3 })
  .map((lists) => lists.map((objects, index) => ({ stem: `épi v1.${index}`, objects })));

test.each(Object.keys(layouts))(
  '%s gives the same boxes as the others, however its files were saved',
  async (layout) => {
    await fc.assert(
      fc.asyncProperty(anySplit, anySplit, fc.constantFrom(...Object.keys(habits)), async (train, val, habit) => {
        const files = [...layouts[layout]('train', train), ...layouts[layout]('val', val)].map(habits[habit]);
        const folder = join(
          temporaryFolder(Object.fromEntries(files.map(([path, content]) => [`my test été/${path}`, content]))),
          'my test été',
        );
        const before = readdirSync(folder, { recursive: true });
        const data = await loadDataset(folder);
        const near = ({ objects }) =>
          objects.map(({ box, classId }) => ({ box: box.map((edge) => expect.closeTo(edge, 9)), classId }));
        expect(data).toMatchObject({ classes: CLASSES, test: [], warnings: [] });
        expect([data.train, data.val].map((samples) => samples.map(({ objects }) => objects))).toEqual([
          train.map(near),
          val.map(near),
        ]);
        expect(data.val.map(({ path }) => /val/.test(path.slice(folder.length)))).not.toContain(false);
        expect(readdirSync(folder, { recursive: true })).toEqual(before);
      }),
      { numRuns: 25 },
    );
  },
);

const bud = { box: [8, 4, 32, 20], classId: 2 };
const load = (files, entry = '', options = {}) =>
  loadDataset(join(temporaryFolder(files), entry), { validationShare: 0, ...options });
const faultsOf = (loading) =>
  loading.then(
    () => undefined,
    ({ errors }) => errors.map(({ message }) => message),
  );
const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test('VOC: what has one meaning is repaired, and parts are not objects', async () => {
  const part = `<difficult>1</difficult><part>${vocObject({ box: [1, 1, 5, 5], classId: 0 }).replace(/<\/?object>/g, '')}</part>`;
  const body =
    vocObject(bud, part) +
    vocObject({ ...bud, box: [30, 30, 10, 10] }) +
    vocObject({ ...bud, box: ['60,5', 10, 120, 30] });
  const data = await load(
    { 'Annotations/a.xml': vocFile(body), 'JPEGImages/a.png': png, 'JPEGImages/b.png': png },
    'Annotations',
  );
  expect(data.classes).toEqual(['épi']);
  expect(data.train[0].objects).toEqual([
    { box: bud.box, classId: 0, difficult: true },
    { box: [10, 10, 30, 30], classId: 0 },
    { box: [60.5, 10, 80, 30], classId: 0 },
  ]);
  expect(data.warnings).toEqual(matching(/a.xml:12: .*swapped/, /a.xml:16: .*clipped/, /b.png: it has no label file/));
});

test('VOC: a no-break space in a name does not make a second class', async () => {
  const body = ['open bud', 'open\u00a0bud'].map((name, x) =>
    vocObject({ ...bud, box: [x, 4, 32, 20] }).replace('épi', name),
  );
  expect((await load({ 'a.xml': vocFile(body.join('')), 'a.png': png })).classes).toEqual(['open bud']);
});

test('VOC: trainval stands in for a missing list, and an image in no list is named', async () => {
  const files = Object.fromEntries(
    [...'abcd'].flatMap((stem) => [
      [`${stem}.png`, png],
      [`${stem}.xml`, voc({ objects: [bud] })],
    ]),
  );
  const data = await load({ ...files, 'ImageSets/Main/trainval.txt': 'a\nb\nc', 'ImageSets/Main/val.txt': 'b.png' });
  expect([data.train, data.val].map((samples) => samples.map(({ path }) => basename(path)))).toEqual([
    ['a.png', 'c.png'],
    ['b.png'],
  ]);
  expect(data.warnings).toEqual(matching(/d.png: no list in ImageSets/));
});

test('VOC: every fault is named at once, and entities are never expanded', async () => {
  const xmls = {
    a: vocFile(vocObject(bud), [HEIGHT, WIDTH]),
    b: vocFile(vocObject({ ...bud, box: [1, 'top', 3, 4] })),
    c: vocFile(vocObject(bud)).slice(0, -30),
    d: `<!DOCTYPE annotation [<!ENTITY other SYSTEM "classes.txt">]><annotation><object><name>&other;</name></object></annotation>`,
    e: vocFile(vocObject({ ...bud, box: [0.1, 0.1, 0.5, 0.5] })),
    f: vocFile(vocObject({ ...bud, classId: 0 })),
    g: vocFile(vocObject({ ...bud, box: [8, 4, 320, 200] }), [0, 0]),
    h: ' '.repeat(9 * 2 ** 20),
  };
  const files = Object.entries(xmls).flatMap(([stem, xml]) => [
    [`${stem}.png`, png],
    [`${stem}.xml`, xml],
  ]);
  expect(await faultsOf(load({ 'classes.txt': 'épi', ...Object.fromEntries(files) }))).toEqual(
    matching(
      /a.xml: it is for 40×80 .* turned/,
      /b.xml:4: <ymin> must be a number/,
      /c.xml:\d+: it is not well-formed/,
      /d.xml: it declares XML entities/,
      /e.xml: its boxes are fractions/,
      /f.xml:4: the class "010" is not in/,
      /g.xml:4: the box lies far outside/,
      /h.xml: .* the limit is 8388608/,
    ),
  );
});

test('COCO: one file loads alone, with crowds, polygons and ids as text', async () => {
  const json = coco([{ stem: 'C:\\photos\\a', objects: [bud] }], [1, 2, 3]);
  json.annotations.push(
    { image_id: '0', category_id: '1', bbox: ['1', 2, 30, 30], iscrowd: 1 },
    { image_id: 0, category_id: 2, bbox: [], segmentation: [[5, 5, 20, 8, 9, 30]] },
  );
  const { train, warnings } = await load(
    { 'annotations/val.json': pretty(json), 'images/a.png': png, 'images/b.png': png },
    'annotations/val.json',
  );
  expect(train[0].objects).toEqual([
    bud,
    { box: [1, 2, 31, 32], classId: 0, crowd: true },
    { box: [5, 5, 20, 30], classId: 1 },
  ]);
  expect(trainingTargets(train[0]).map(({ classId }) => classId)).toEqual([2, 1]);
  expect(warnings).toEqual(matching(/images: 1 of its images, such as b.png, .* left out/));
});

test('COCO: every fault is named at once, and a missing image is not taken from another split', async () => {
  const json = coco(
    [
      { stem: 'a', objects: [bud] },
      { stem: 'b', objects: [] },
    ],
    [1, 2, 3],
  );
  json.images.push({ id: 0, file_name: 'c.png' });
  json.annotations.push(
    { image_id: 7, category_id: 1, bbox: [1, 1, 5, 5] },
    { image_id: 0, category_id: 0, bbox: [1, 1, 5, 5] },
    { image_id: 0, category_id: 1, bbox: [1, 1, null, 5] },
  );
  const files = {
    'train/labels.json': pretty(json),
    'train/a.png': png,
    'valid/b.png': png,
    'valid/labels.json': '{"images": [',
  };
  expect(await faultsOf(load(files))).toEqual(
    matching(
      /annotations\[1\]: image_id 7/,
      /annotations\[2\]: category_id 0/,
      /annotations\[3\]: bbox must be/,
      /images\[1\]: the image "b.png" was not found/,
      /images\[2\]: its id 0 is used twice/,
      /valid.labels.json: it is not valid JSON/,
    ),
  );
});

test('damaged images are found while loading, and appended data is no damage', async () => {
  const files = { 'data.yaml': 'train: .\nnames: [bud]', 'holed.png': Buffer.from(png).fill(0, 3000, 5000) };
  for (const format of ['jpeg', 'png', 'tiff', 'webp']) {
    const whole = await noise(format);
    files[`cut.${format}`] = whole.subarray(0, 0.7 * whole.length);
    files[`longer.${format}`] = Buffer.concat([whole, Buffer.from('a motion photo')]);
  }
  const cut = matching(/cut.jpeg: cannot be read/, /cut.png/, /cut.tiff/, /cut.webp/);
  expect(await faultsOf(load(files, '', { decodeAll: false }))).toEqual(cut);
  expect(await faultsOf(load(files))).toEqual([...cut, ...matching(/holed.png/)]);
});

test('input past a limit is refused', async () => {
  const aliases = Array.from({ length: 12 }, (_, n) => `a${n + 1}: &a${n + 1} [${Array(9).fill(`*a${n}`)}]`);
  await expect(load({ 'data.yaml': ['a0: &a0 x', ...aliases, 'names: *a12'].join('\n') })).rejects.toThrow(
    /data.yaml: .*alias/,
  );

  const huge = await noise('jpeg');
  const frame = huge.indexOf(Buffer.from([0xff, 0xc0]));
  for (const offset of [5, 7]) huge.writeUInt16BE(20_000, frame + offset);
  const folder = temporaryFolder({ 'classes.txt': 'bud', 'a.jpg': huge, 'b.png': png, 'b.txt': '' });
  truncateSync(join(folder, 'b.txt'), 2 ** 27);
  expect(await faultsOf(loadDataset(folder))).toEqual(matching(/a.jpg: .*pixel limit/, /b.txt: .*the limit is/));
});

test('the summary counts by split and class, and finds pictures that are in two splits', async () => {
  const splits = {
    train: [
      { stem: 'a', objects: [bud, { box: [0, 0, 40, 40], classId: 0 }] },
      { stem: 'b', objects: [] },
    ],
    val: [{ stem: 'c', objects: [bud] }],
  };
  const files = Object.fromEntries(
    Object.entries(splits).flatMap(([split, images]) => layouts['YOLO with data.yaml'](split, images)),
  );
  const data = await load({ ...files, 'images/train/b.png': await noise('png', 2) });
  const summary = await summarizeDataset(data);
  const [one, none] = [
    { images: 1, boxes: 1 },
    { images: 0, boxes: 0 },
  ];
  expect(summary.splits.train).toEqual({
    images: 2,
    imagesWithoutBoxes: 1,
    boxes: 2,
    perClass: [one, none, one],
    absentClasses: [CLASSES[1]],
  });
  expect(summary.splits.test.absentClasses).toEqual([]);
  expect(summary.boxSizes.width).toEqual([0.3, 0.3, 0.3, 0.5, 0.5].map((share) => expect.closeTo(share, 9)));
  expect(summary.duplicates).toEqual([
    [
      { split: 'train', path: data.train[0].path },
      { split: 'val', path: data.val[0].path },
    ],
  ]);
  expect(formatDatasetSummary(summary)).toMatch(
    /1 \/ 1 +1 \/ 1 +épi\n[^]*Absent from val: 010, bud[^]*a.png \(train\) = .*c.png \(val\)/,
  );
});
