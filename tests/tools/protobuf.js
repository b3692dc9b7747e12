// Just enough protobuf for the trace processor's RPC messages.

/** @type {(n: number) => Buffer} */
function varint(n) {
  const bytes = [];
  for (; n > 127; n = Math.floor(n / 128)) bytes.push((n % 128) | 128);
  return Buffer.from([...bytes, n]);
}

/** @type {(id: number, n: number) => Buffer} */
export const intField = (id, n) => Buffer.concat([varint(id * 8), varint(n)]);

/** @type {(id: number, bytes: Buffer) => Buffer} */
export const bytesField = (id, bytes) => Buffer.concat([varint(id * 8 + 2), varint(bytes.length), bytes]);

export class Reader {
  /** @param {Buffer} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  /** @returns {bigint} */
  int64() {
    let value = 0n;
    for (let shift = 0n; ; shift += 7n) {
      const byte = this.bytes[this.at++];
      value |= BigInt(byte & 127) << shift;
      if (!(byte > 127)) return BigInt.asIntN(64, value);
    }
  }

  /** @type {(count: number) => Buffer} */
  take(count) {
    return this.bytes.subarray(this.at, (this.at += count));
  }
}

/** @typedef {(id: number) => Buffer[]} Message The values of a field that is not a varint. */

/** @type {(bytes: Buffer) => Message} */
export function decode(bytes) {
  /** @type {Map<number, Buffer[]>} */
  const fields = new Map();
  const reader = new Reader(bytes);
  while (reader.at < bytes.length) {
    const tag = Number(reader.int64());
    const [id, wire] = [tag >> 3, tag & 7];
    if (wire === 0) {
      reader.int64();
      continue;
    }
    if (!fields.has(id)) fields.set(id, []);
    fields.get(id)?.push(reader.take(wire === 2 ? Number(reader.int64()) : wire === 1 ? 8 : 4));
  }
  return id => fields.get(id) ?? [];
}
