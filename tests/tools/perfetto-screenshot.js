// perfetto-screenshot TRACE OUT.png [--size 1600x900] [--select GLOB] [--range FROM_NS:TO_NS] [--collapsed]
// Photographs a trace in the Perfetto UI at $PERFETTO_UI. --select picks the first slice in view whose name matches,
// --range counts from the start of the trace, and --collapsed leaves the groups as the UI opens them.
import { once } from 'node:events';
import fs from 'node:fs';
import http from 'node:http';
import path from 'node:path';
import { parseArgs } from 'node:util';
import { launch } from './chromium.js';

/** @typedef {{select?: string, range?: string, collapsed?: boolean}} View */

/** @type {Record<string, string>} */
const TYPES = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css', '.wasm': 'application/wasm' };

/**
 * Serves the UI and the trace on a loopback port. The server is also the browser's proxy, and forwards nothing.
 * @type {(ui: string, trace: string) => Promise<string>}
 */
async function serve(ui, trace) {
  const origin = () => `http://127.0.0.1:${/** @type {import('node:net').AddressInfo} */ (server.address()).port}`;
  const server = http.createServer((request, response) => {
    const url = new URL(request.url ?? '/', origin());
    const file = url.pathname === '/trace' ? trace : path.join(ui, url.pathname === '/' ? 'index.html' : url.pathname);
    const stat = url.origin === origin() && fs.statSync(file, { throwIfNoEntry: false });
    if (!stat || !stat.isFile()) return void response.writeHead(404).end();
    const type = TYPES[path.extname(file)] ?? 'application/octet-stream';
    fs.createReadStream(file).pipe(response.writeHead(200, { 'content-type': type, 'content-length': stat.size }));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return origin();
}

/**
 * Runs inside the page. Returns what went wrong, if anything did.
 * @type {(view: View) => Promise<string | undefined>}
 */
async function show(view) {
  // The UI's globals come without type declarations.
  const ui = /** @type {any} */ (window);
  const dialog = () => document.querySelector('.pf-modal-dialog, .modal-dialog')?.textContent ?? undefined;
  const until = async (/** @type {() => unknown} */ ready) => {
    while (!ready() && !dialog()) await new Promise(resolve => setTimeout(resolve, 100));
  };
  await until(() => ui.app && ui.waitForPerfettoIdle);
  await ui.waitForPerfettoIdle();
  ui.app.openTraceFromUrl(location.origin + '/trace');
  await until(() => ui.app.trace && !ui.app.isLoadingTrace);
  if (dialog()) return dialog();
  await ui.waitForPerfettoIdle();

  const trace = ui.app.trace;
  const [start, end] = (view.range ?? '0').split(':').map(ns => trace.traceInfo.start + BigInt(ns));
  if (!view.collapsed) await ui.app.commands.runCommand('dev.perfetto.ExpandAllGroups');
  if (view.select) {
    const glob = view.select.replaceAll("'", "''");
    const rows = await trace.engine.query(`select id from slice where name glob '${glob}' and ts >= ${start} limit 1`);
    if (!rows.numRows()) return `no slice matches ${view.select}`;
    trace.selection.selectSqlEvent('slice', rows.firstRow({ id: 0 }).id, { scrollToSelection: !view.range });
  }
  if (view.range) trace.scrollTo({ time: { start, end, viewPercentage: 1 } });
  await ui.waitForPerfettoIdle(1000);
  const heading = [...document.querySelectorAll('h1')].find(element => element.textContent === 'Arguments');
  heading?.closest('section')?.scrollIntoView({ block: 'nearest' });
  return dialog();
}

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    size: { type: 'string' },
    select: { type: 'string' },
    range: { type: 'string' },
    collapsed: { type: 'boolean' },
  },
});
const [trace, out] = positionals;
if (!out || !process.env.PERFETTO_UI) throw new Error('usage: web-tool perfetto-screenshot TRACE OUT.png [OPTIONS]');
const [width, height] = (values.size ?? '1600x900').split('x').map(Number);
const origin = await serve(process.env.PERFETTO_UI, trace);
const browser = await launch([`--proxy-server=${origin}`, '--proxy-bypass-list=<-loopback>']);
const deadline = setTimeout(() => browser.close(), 300_000);
try {
  const page = await browser.newPage({ viewport: { width, height } });
  await page.addInitScript("localStorage.setItem('cookieAck', 'true')");
  await page.goto(`${origin}/?testing=1#!/viewer?hideSidebar=true`);
  const problem = await page.evaluate(show, { ...values });
  await page.screenshot({ path: out });
  if (problem) throw new Error(`${problem}\n(${out} shows what the UI displayed)`);
} finally {
  clearTimeout(deadline);
  await browser.close();
}
