import { show } from '../../support/options.js';

/** A copy as JSON would store it. Unset values become null, so that setting one later is a difference. */
export function asStored<T>(value: T, ignoredKeys: readonly string[] = []): T {
  const replace = (key: string, item: unknown): unknown => {
    if (ignoredKeys.includes(key)) return undefined;
    return item instanceof RegExp ? String(item) : (item ?? null);
  };
  return JSON.parse(JSON.stringify(value, replace));
}

/** Says where two identities differ. Keys that only `current` has come from a later release, and are no difference. */
export function firstDifference(stored: unknown, current: unknown, path = ''): string | undefined {
  if (!stored || !current || typeof stored !== 'object' || typeof current !== 'object')
    return (stored ?? null) === (current ?? null)
      ? undefined
      : `${path} was ${show(stored)}, and is now ${show(current)}`;
  if (Array.isArray(stored) && stored.length !== (current as unknown[]).length)
    return `${path} had ${stored.length} entries, and now has ${(current as unknown[]).length}`;
  for (const [key, value] of Object.entries(stored)) {
    const difference = firstDifference(value, (current as Record<string, unknown>)[key], path ? `${path}.${key}` : key);
    if (difference) return difference;
  }
  return undefined;
}
