// Runs untrusted code, in a child that is sent inputs and never an expected value.
'use strict';

const channel = require('./channel.js');
const { asCommonJs, isName, load } = require('./scope.js');
const { UnsupportedError, encode, pack, requirePlain, unpack } = require('./values.js');

const { cpuUsage } = process;
const ERRORS = [TypeError, RangeError, SyntaxError, ReferenceError, URIError, EvalError];

// Loads the code, answers each of `calls`, and then answers a judge's calls as they come.
function serve(code, entryPoint, calls) {
  const builtIn = globalThis[entryPoint];
  let scope;
  try {
    code = asCommonJs(code);
  } catch (error) {
    return channel.reply(channel.SYNTAX_ERROR, channel.described(error));
  }
  try {
    scope = load(code);
  } catch (error) {
    return channel.reply(kindOf(error), channel.described(error));
  }
  const candidate = functionIn(scope, entryPoint, builtIn);
  if (!candidate) return channel.reply(channel.NO_CODE, `no function named ${entryPoint}`);
  channel.reply(channel.READY);

  for (let at = 0; at < calls.length; at++) answer(() => callOnSource(candidate, scope, calls[at]));
  for (;;) {
    const request = channel.request();
    answer(() => callForJudge(candidate, request));
  }
}

// Has V8 compile all this in the warm parent, or each child would.
function warmUp() {
  for (let round = 0; round < 20; round++) {
    const scope = load(asCommonJs(`const f = (...all) => [all, ${round}]`));
    const candidate = functionIn(scope, 'f');
    callOnSource(candidate, scope, ['[1, 0.5], "a", { b: true }, new Set([1])', '', '']);
    callForJudge(candidate, [pack([[1], 'a']), []]);
  }
}

function functionIn({ module, evaluate }, name, builtIn) {
  const places = [
    () => isName(name) && evaluate(name),
    () => Object.hasOwn(module.exports, name) && module.exports[name],
    () => ['', name].includes(module.exports.name) && module.exports,
  ];
  for (const place of places) {
    try {
      const found = place();
      if (typeof found === 'function' && found !== builtIn) return found;
    } catch {
      // It is not defined there.
    }
  }
  return null;
}

function answer(call) {
  const started = cpuUsage();
  let kind = channel.RETURNED;
  let body;
  try {
    body = call();
  } catch (error) {
    kind = kindOf(error);
    body = channel.described(error);
  }
  const { user, system } = cpuUsage(started);
  channel.reply(kind, body, (user + system) / 1e6);
}

function callOnSource(candidate, { evaluate }, [input, setup, expression, plainOnly]) {
  const compiled = (statements, last) =>
    evaluate(`(candidate) => { {${setup}\n; {${statements}\n; return (${last}\n); } } }`);
  if (!expression) {
    const value = candidate(...compiled('', `[${input}\n]`)(candidate));
    const encoded = encode(value);
    if (plainOnly) requirePlain(value);
    return encoded;
  }
  const source = expression.trim().replace(/;$/, '');
  let test;
  try {
    test = compiled('', source);
  } catch {
    const lastLine = source.lastIndexOf('\n') + 1;
    test = compiled(source.slice(0, lastLine), source.slice(lastLine));
  }
  return encode(test(candidate));
}

// Returns [the value for the host, the outcome for the judge, whether it threw].
function callForJudge(candidate, [packed, functions]) {
  const data = unpack(packed);
  const before = pack(data);
  const all = [...data];
  for (const [at, source] of functions) all[at] = load('').evaluate(`(${source})`);
  let value;
  let raised = null;
  try {
    value = candidate(...all);
  } catch (error) {
    if (kindOf(error) !== channel.RAISED) throw error;
    raised = (ERRORS.find((kind) => error instanceof kind) ?? Error).name;
    value = [channel.described(error), `${error?.message ?? error}`];
  }
  const outcome = {
    value,
    raised,
    sameAs: typeof value === 'object' ? data.indexOf(value) : -1,
    changed: pack(data) === before ? null : data,
  };
  return `[${encode(value)},"${pack(outcome)}",${raised && 'true'}]`;
}

function kindOf(error) {
  if (error instanceof UnsupportedError) return channel.UNSUPPORTED;
  if (error instanceof RangeError && /allocation failed|could not allocate/i.test(error.message)) {
    return channel.OUT_OF_MEMORY;
  }
  return error?.syscall && ['EACCES', 'EPERM'].includes(error.code)
    ? channel.FORBIDDEN
    : channel.RAISED;
}

module.exports = { serve, warmUp };
