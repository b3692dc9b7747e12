// perfetto-query TRACE... -- SQL...
// Loads each trace into Perfetto's trace processor, the WebAssembly build inside the UI at $PERFETTO_UI, and prints one
// line of JSON per query: an array of rows. Cells are strings, since times exceed 2^53; NULL is the empty string.
import { webcrypto } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import vm from 'node:vm';
import { Reader, bytesField, decode, intField } from './protobuf.js';

/** @typedef {import('./protobuf.js').Message} Message */
/** @typedef {(method: number, args: Buffer, resultField: number, errorField: number) => Message[]} Call */

/**
 * Runs the UI's engine in a context that looks like a web worker and can load only its own files.
 * @type {(ui: string) => Promise<Call>}
 */
async function startEngine(ui) {
  const folder = path.join(ui, fs.readdirSync(ui).find(name => /^v\d/.test(name)) ?? '');
  const load = (/** @type {string} */ url) => fs.readFileSync(path.join(folder, path.basename(url)));
  const quiet = () => {};
  const worker = vm.createContext({
    console: { log: quiet, warn: quiet, error: quiet },
    WorkerGlobalScope: class {},
    location: { href: 'file:///engine' },
    crypto: webcrypto,
    XMLHttpRequest: class {
      /** @type {(method: string, url: string) => void} */
      open(_method, url) {
        this.response = load(url);
      }
      send() {}
    },
    URL, TextDecoder, TextEncoder, Uint8Array, performance, setTimeout, clearTimeout,
  });
  vm.runInContext('var self = globalThis;' + load('engine_bundle.js'), worker);

  /** @type {Buffer[]} */
  const replies = [];
  /** @type {{postMessage: (bytes: Uint8Array) => void, onmessage?: (event: {data: Buffer}) => void}} */
  const port = { postMessage: bytes => replies.push(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length)) };
  worker.onmessage({ data: port });
  // The engine finishes its set-up in a promise.
  await new Promise(resolve => setImmediate(resolve));

  let sequence = 0;
  return (method, args, resultField, errorField) => {
    port.onmessage?.({ data: bytesField(1, Buffer.concat([intField(1, sequence++), intField(2, method), args])) });
    const messages = decode(Buffer.concat(replies.splice(0)))(1).map(decode);
    const results = messages.flatMap(message => message(resultField)).map(decode);
    const errors = [...messages.flatMap(message => message(5)), ...results.flatMap(result => result(errorField))];
    const error = errors.find(text => text.length);
    if (error) throw new Error(`trace processor: ${error}`);
    return results;
  };
}

/** @type {(call: Call, trace: string) => void} */
function loadTrace(call, trace) {
  // Forgets the trace before.
  call(11, bytesField(107, Buffer.alloc(0)), 0, 0);
  const file = fs.openSync(trace, 'r');
  const chunk = Buffer.alloc(1 << 20);
  for (let count; (count = fs.readSync(file, chunk)) > 0; ) call(1, bytesField(101, chunk.subarray(0, count)), 201, 2);
  call(2, Buffer.alloc(0), 212, 1);
}

/** @type {(call: Call, sql: string) => Record<string, string>[]} */
function query(call, sql) {
  const results = call(3, bytesField(103, bytesField(1, Buffer.from(sql))), 203, 2);
  const columns = results[0](1).map(String);
  /** @type {string[]} */
  const cells = [];
  for (const batch of results.flatMap(result => result(3)).map(decode)) {
    const [ints, floats] = [2, 3].map(id => new Reader(Buffer.concat(batch(id))));
    const strings = Buffer.concat(batch(5)).toString().split('\0').values();
    for (const type of Buffer.concat(batch(1))) {
      if (type === 2) cells.push(String(ints.int64()));
      else if (type === 3) cells.push(String(floats.take(8).readDoubleLE()));
      else cells.push(type === 4 ? (strings.next().value ?? '') : '');
    }
  }
  return Array.from({ length: columns.length && cells.length / columns.length }, (_, row) =>
    Object.fromEntries(columns.map((name, column) => [name, cells[row * columns.length + column]])),
  );
}

const args = process.argv.slice(2);
const divide = args.indexOf('--');
if (divide < 1 || !process.env.PERFETTO_UI) throw new Error('usage: web-tool perfetto-query TRACE... -- SQL...');
const call = await startEngine(process.env.PERFETTO_UI);
for (const trace of args.slice(0, divide)) {
  loadTrace(call, trace);
  for (const sql of args.slice(divide + 1)) console.log(JSON.stringify(query(call, sql)));
}
