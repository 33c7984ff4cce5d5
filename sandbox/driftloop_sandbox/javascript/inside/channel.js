// Reads requests and writes replies, as wire.py defines them. Requests come as JSON.
'use strict';

const { fstatSync, ftruncateSync, readSync, writeSync } = require('fs');

const { parse } = JSON;
const SOCKET = Number(process.env.DRIFTLOOP_SOCKET);
const HEADER_SIZE = 11;
const MAX_PRINTED = 2000;
const MAX_DETAIL = 500;

function read(size) {
  const data = Buffer.allocUnsafe(size);
  for (let filled = 0; filled < size; ) {
    const count = readSync(SOCKET, data, filled, size - filled, null);
    if (count === 0) throw new Error('the host is gone');
    filled += count;
  }
  return data;
}

const requestText = () => read(read(4).readUInt32LE()).toString();
const request = () => parse(requestText());

// Returns what was printed since the last reply, and renews the allowance for printing.
function takePrinted() {
  try {
    const printed = Buffer.alloc(Math.min(fstatSync(1).size, MAX_PRINTED));
    if (printed.length) {
      readSync(1, printed, 0, printed.length, 0);
      ftruncateSync(1, 0);
    }
    return printed;
  } catch {
    return Buffer.alloc(0); // the program closed its own output
  }
}

function reply(kind, text = '', cpuSeconds = 0) {
  const body = Buffer.from(text);
  const printed = takePrinted();
  const frame = Buffer.concat([Buffer.alloc(HEADER_SIZE), body, printed]);
  frame.writeUInt8(kind, 0);
  frame.writeFloatLE(cpuSeconds, 1);
  frame.writeUInt32LE(body.length, 5);
  frame.writeUInt16LE(printed.length, 9);
  for (let sent = 0; sent < frame.length; ) sent += writeSync(SOCKET, frame, sent);
}

// Says in one line what was thrown, which may be anything.
function described(thrown) {
  try {
    const text = thrown instanceof Error ? `${thrown.name}: ${thrown.message}` : `threw ${thrown}`;
    return text.slice(0, MAX_DETAIL).replace(/\s+/g, ' ').replace(/:? $/, '');
  } catch {
    return 'threw something that cannot be shown';
  }
}

module.exports = {
  request,
  requestText,
  reply,
  described,
  READY: 0,
  RETURNED: 1,
  RAISED: 2,
  SYNTAX_ERROR: 3,
  NO_CODE: 4,
  OUT_OF_MEMORY: 5,
  FORBIDDEN: 6,
  UNSUPPORTED: 7,
  CALL: 9,
  PASSED: 10,
  FAILED: 11,
};
