import { chromium } from 'playwright-core';

/**
 * Starts the Chromium at $CHROMIUM, headless and unable to look up any host.
 * @type {(args?: string[]) => Promise<import('playwright-core').Browser>}
 */
export function launch(args = []) {
  return chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1', ...args],
  });
}
