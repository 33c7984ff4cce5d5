// Encodes values in the tagged JSON of codec.py, and packs them for another Node.js.
'use strict';

const { isBoxedPrimitive, isMap, isSet, isTypedArray } = require('util').types;
const { deserialize, serialize } = require('v8');

const { stringify } = JSON;
const MAX_DEPTH = 100;

class UnsupportedError extends Error {
  name = 'UnsupportedError';
}

// A member of a set and a key of a map are `hashed`, so they go as Python's immutable types.
function encode(value, depth = 0, hashed = false) {
  switch (typeof value) {
    case 'undefined':
      return '{"undefined":[]}';
    case 'boolean':
    case 'string':
      return stringify(value);
    case 'number':
      if (Number.isSafeInteger(value) || !Number.isInteger(value)) return `${value}`;
      return encode(BigInt(value));
    case 'bigint':
      return `{"int":["${value.toString(16)}"]}`;
    case 'object':
      return value === null ? 'null' : encodeObject(value, depth, hashed);
    default:
      return opaque(typeof value);
  }
}

function encodeObject(value, depth, hashed) {
  if (depth > MAX_DEPTH) {
    const message = `the value nests deeper than ${MAX_DEPTH} levels, or contains itself`;
    throw new UnsupportedError(message);
  }
  const each = (items, asKeys) => Array.from(items, (item) => encode(item, depth + 1, asKeys));
  if (Array.isArray(value) || isTypedArray(value)) {
    const items = `[${each(value, hashed).join()}]`;
    return hashed ? `{"tuple":${items}}` : items;
  }
  if (isSet(value) || (isMap(value) && !hashed)) {
    const keys = each(value.keys(), true);
    if (!areDistinct(keys)) return opaque(`${isSet(value) ? 'Set' : 'Map'} with equal keys`);
    if (isMap(value)) return dict(keys, each(value.values(), false));
    return `{"${hashed ? 'frozenset' : 'set'}":[${keys.join()}]}`;
  }
  if (isBoxedPrimitive(value)) return encode(value.valueOf(), depth + 1, hashed);
  const prototype = Object.getPrototypeOf(value);
  if ((prototype === null || prototype === Object.prototype) && !hashed) {
    return dict(each(Object.keys(value), true), each(Object.values(value), false));
  }
  return opaque(prototype?.constructor?.name || 'Object');
}

// Python would merge two equal arrays, or true and 1, and so hide a member that is there.
function areDistinct(keys) {
  const merged = keys.map((key) => (key === 'true' ? '1' : key === 'false' ? '0' : key));
  return new Set(merged).size === keys.length;
}

const dict = (keys, items) => `{"dict":[[${keys.join()}],[${items.join()}]]}`;
const opaque = (name) => `{"opaque":[${stringify(`${name}`)},true]}`;

// Throws if the value, once `encode` has taken it, holds what only stands for a plain value.
function requirePlain(value) {
  if (typeof value === 'bigint' || isTypedArray(value) || isMap(value)) {
    throw new UnsupportedError(`the test takes no ${value.constructor.name} for a plain value`);
  }
  if (typeof value === 'object' && value !== null) Object.values(value).forEach(requirePlain);
}

// V8's own format keeps what a script can tell apart and the codec cannot, such as a Map and an
// object. It holds data only.
function pack(value) {
  try {
    return serialize(value).toString('base64');
  } catch (error) {
    throw new UnsupportedError(`a value cannot cross as data: ${error.message}`);
  }
}

const unpack = (text) => deserialize(Buffer.from(text, 'base64'));

module.exports = { UnsupportedError, encode, pack, requirePlain, unpack };
