import { existsSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, test } from 'vitest';

export const root = fileURLToPath(new URL('../../', import.meta.url));
export const fixture = (path) => `${root}test/fixtures/${path}`;
export const shared = (path) => `${root}../shared/${path}`;

/** Why scripts/with-backends.js could not provide each thing that it could not. */
export const unavailable = JSON.parse(process.env.UNAVAILABLE_BACKENDS ?? '{}');

/** Runs a suite, unless there is a `reason` why it cannot run. Then it is skipped, or in CI it fails. */
export function describeUnless(reason, name, suite) {
  if (!reason) return describe(name, suite);
  test(name, ({ skip }) => {
    if (process.env.CI) throw new Error(`CI may not skip this: ${reason}`);
    skip(reason);
  });
}

export function describeWithShared(path, name, suite) {
  describeUnless(!existsSync(shared(path)) && `it needs the reference data in ../shared/${path}`, name, suite);
}
