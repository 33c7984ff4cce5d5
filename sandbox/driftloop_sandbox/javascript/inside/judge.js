// Runs test scripts, in a child that gets the program's values and never its code.
'use strict';

const { format, types } = require('util');

const channel = require('./channel.js');
const { asCommonJs, isName, load, seedRandom } = require('./scope.js');
const { pack, unpack } = require('./values.js');

const ERRORS = { TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError };
const raisedByProgram = new WeakMap(); // from an error to its detail

let failure; // the first, as the kind and the body of a reply
let finished;

// A script is judged once nothing is left to run, so that an assert in a callback counts.
function serve() {
  process.on('uncaughtException', fail);
  process.on('unhandledRejection', fail);
  process.on('beforeExit', () => {
    if (!finished) failure ??= [channel.FAILED, 'the script did not run to its end'];
    channel.reply(...(failure ?? [channel.PASSED]));
    setImmediate(runNext);
  });
  runNext();
}

function runNext() {
  const [source, setup, alias] = channel.request();
  [failure, finished] = [null, false];
  seedRandom(0); // so that every program meets the same inputs
  console.assert = assert;
  const names = [...new Set(['candidate', alias])].filter(isName);
  try {
    for (const name of names) globalThis[name] = candidate; // for the setup's own helpers
    const script = load(asCommonJs(setup)).evaluate(
      `(async function (${names}) { {${source}\n}; return arguments[${names.length}](); })`,
    );
    script(...names.map(() => candidate), () => (finished = true)).catch(fail);
  } catch (error) {
    fail(error);
  }
}

function fail(error) {
  failure ??= raisedByProgram.has(error)
    ? [channel.RAISED, raisedByProgram.get(error)]
    : [channel.FAILED, channel.described(error)];
}

// A script cannot mean to catch this, since Node's own only prints. So it fails even if caught.
function assert(holds, ...message) {
  if (holds) return;
  const error = Object.assign(new Error(format(...message)), { name: 'AssertionError' });
  fail(error);
  throw error;
}

// Behaves as the program's function would: returns, throws, and changes its arguments.
function candidate(...all) {
  const isFunction = (each) => typeof each === 'function';
  const functions = all.flatMap((each, at) => (isFunction(each) ? [[at, sourceOf(each)]] : []));
  const data = all.map((each) => (isFunction(each) ? null : each));
  let packed;
  try {
    packed = pack(data);
  } catch {
    packed = { opaque: ['argument', true] }; // the host ends the test when it sees this
  }
  channel.reply(channel.CALL, JSON.stringify([packed, functions]));
  const answer = channel.requestText(); // its last string is for the judge, and the rest the host's
  const outcome = answer.slice(answer.lastIndexOf(',"') + 2, answer.lastIndexOf('"'));
  const { value, raised, sameAs, changed } = unpack(outcome);
  if (changed) data.forEach((argument, at) => writeBack(argument, changed[at]));
  if (raised === null) return sameAs >= 0 ? all[sameAs >>> 0] : value;
  const error = new (Object.hasOwn(ERRORS, raised) ? ERRORS[raised] : Error)(value[1]);
  raisedByProgram.set(error, `${value[0]}`);
  throw error;
}

function sourceOf(passed) {
  if (globalThis[passed.name] === passed) return passed.name;
  return Math[passed.name] === passed ? `Math.${passed.name}` : `${passed}`;
}

function writeBack(argument, changed) {
  if (typeof argument !== 'object' || argument === null) return;
  if (types.isTypedArray(argument)) {
    argument.set(changed);
  } else if (types.isSet(argument)) {
    argument.clear();
    for (const member of changed) argument.add(member);
  } else if (types.isMap(argument)) {
    argument.clear();
    for (const [key, item] of changed) argument.set(key, item);
  } else {
    for (const key of Object.keys(argument)) delete argument[key];
    if (Array.isArray(argument)) argument.length = changed.length;
    Object.defineProperties(argument, Object.getOwnPropertyDescriptors(changed));
  }
}

module.exports = { serve };
