import { findProgram } from './shell.js';

/** Finds a browser for the browser tests. Installing one is left to the system's package manager. */
export function provideChromium() {
  const path = process.env.CHROMIUM_PATH ?? findProgram('chromium', 'chromium-browser', 'google-chrome');
  if (!path) throw new Error('no Chromium on the PATH; install it or set CHROMIUM_PATH');
  return { CHROMIUM_PATH: path };
}
