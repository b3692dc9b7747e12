// browse PAGE.html STEPS
// Opens a file in Chromium, acts out STEPS (a JSON array of [action, argument, argument?]) with real mouse and
// keyboard events, and prints JSON: what the `read` steps returned, the console's errors, and any requests.
import { pathToFileURL } from 'node:url';
import { launch } from './chromium.js';

const [file, steps] = process.argv.slice(2);
const url = pathToFileURL(file).href;
/** @type {{values: unknown[], errors: string[], requests: string[]}} */
const seen = { values: [], errors: [], requests: [] };

const browser = await launch();
try {
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 } });
  page.on('console', message => ['error', 'warning'].includes(message.type()) && seen.errors.push(message.text()));
  page.on('pageerror', error => seen.errors.push(String(error)));
  page.on('request', request => request.url().split('#')[0] !== url && seen.requests.push(request.url()));
  await page.goto(url);

  /** @type {Record<string, (first: string, second: string) => Promise<unknown>>} */
  const actions = {
    click: selector => page.click(selector),
    focus: selector => page.focus(selector),
    press: key => page.keyboard.press(key),
    type: text => page.keyboard.type(text),
    choose: (selector, label) => page.selectOption(selector, { label }),
    read: async expression => seen.values.push((await page.evaluate(expression)) ?? null),
    reload: () => page.reload(),
    scheme: name => page.emulateMedia({ colorScheme: name === 'dark' ? 'dark' : 'light' }),
    size: (width, height) => page.setViewportSize({ width: Number(width), height: Number(height) }),
    screenshot: (path, extent) => page.screenshot({ path, fullPage: extent === 'full' }),
  };
  for (const [action, first, second] of JSON.parse(steps)) await actions[action](first, second);
} finally {
  await browser.close();
}
console.log(JSON.stringify(seen));
