// A dataset and a model may number the same classes differently. Each loaded label remembers its dataset's class
// names, so that its id can be mapped to the model's. A label that the user has copied or renumbered keeps its id.
import { DataError } from '../support/errors.js';
import { show } from '../support/options.js';
import type { Sample, SampleObject } from './dataset.js';

type Names = readonly string[];

const ORIGIN = Symbol.for('tfjs-detection-layers.origin');
type Loaded = SampleObject & { [ORIGIN]?: { classId: number; classes: Names } };

export function rememberClasses(samples: readonly Sample[], classes: Names): void {
  const origins = classes.map((_, classId) => ({ value: { classId, classes } }));
  for (const { objects } of samples)
    for (const object of objects) Object.defineProperty(object, ORIGIN, origins[object.classId]);
}

function loadedClasses(object: Loaded): Names | undefined {
  const origin = object[ORIGIN];
  return origin && origin.classId === object.classId ? origin.classes : undefined;
}

export interface ClassMatcher {
  /** What the ids of matched samples mean, if that is known. */
  names?: Names;
  match(samples: readonly Sample[], listName: string): readonly Sample[];
}

/**
 * Renumbers labels by class name. The target names are the `model`'s, else the `declared` ones (`data.classes`), else
 * those that the `first` samples were loaded with. `declared` also names the ids of labels that the user has made. If
 * it lacks a name that the first samples were loaded with, the user has renamed their classes, and it names those too.
 */
export function classMatcher(first: readonly Sample[], declared?: Names, model?: Names): ClassMatcher {
  const own = first.flatMap(({ objects }) => objects.map(loadedClasses)).find(Boolean);
  const isRenamed = declared && own?.some((name) => !declared.includes(name));
  const names = model ?? declared ?? own;
  const ids = new Map(names?.map((name, id) => [name.normalize(), id]));

  function matchObject(object: SampleObject, place: string, file?: string): SampleObject {
    const loaded = loadedClasses(object);
    const takesDeclared = !loaded || (isRenamed && loaded[object.classId] === own![object.classId]);
    const name = (takesDeclared ? declared : loaded)?.[object.classId];
    if (name === undefined || !names || name === names[object.classId]) return object;
    const classId = ids.get(name.normalize());
    if (classId === undefined)
      throw new DataError(`${place}: the model has no class ${show(name)}, only ${show(names)}.`, { file });
    return { ...object, classId };
  }

  return {
    names,
    match: (samples, listName) =>
      samples.map((sample, index) => {
        const objects = sample.objects.map((object) =>
          matchObject(object, sample.path ?? `${listName}[${index}]`, sample.path),
        );
        return objects.every((object, at) => object === sample.objects[at]) ? sample : { ...sample, objects };
      }),
  };
}
