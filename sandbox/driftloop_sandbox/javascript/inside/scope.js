// Runs source as a CommonJS module, and gives access to its top-level names.
'use strict';

const { isBuiltin } = require('module');
const { compileFunction } = require('vm');

const PARAMETERS = ['exports', 'require', 'module'];
const MAX_REWRITES = 200;

// Each turns a statement of an ES module into CommonJS, with these names for `require` and `module`.
const rewritesFor = (named) => [
  [/\bexport\s*\{[^}]*\}/, ''],
  [/\bimport\s+([\w$]+)\s*,\s*(\{[^}]*\})(\s*from\s*['"][^'"]+['"])/, 'import $1$3; import $2$3'],
  [/\bexport\s+default\s+(?=(async\s+)?function\b\s*\*?\s*[\w$]|class\s)/, ''],
  [/\bexport\s+default\b/, `${named.module}.exports =`],
  [/\bexport\s+(?=(async|function|const|let|var|class)\b)/, ''],
  [
    /\bimport\s+(?:\*\s*as\s+)?([\w$]+)\s+from\s*(['"][^'"]+['"])/,
    (_, name, from) => `const ${name} = ${named.require}(${from})`,
  ],
  [
    /\bimport\s*(\{[^}]*\})\s*from\s*(['"][^'"]+['"])/,
    (_, names, from) => `const ${names.replace(/\sas\s/g, ': ')} = ${named.require}(${from})`,
  ],
];

function requireBuiltin(name) {
  if (isBuiltin(name)) return require(name);
  throw Object.assign(new Error(`Cannot find module '${name}'`), { code: 'MODULE_NOT_FOUND' });
}

// Returns source that parses, or throws a SyntaxError. Only what V8 refuses is rewritten.
function asCommonJs(source, named = { require: 'require', module: 'module' }) {
  for (let rewrites = 0; ; rewrites++) {
    try {
      compileFunction(source, PARAMETERS, { filename: 'source' });
      return source;
    } catch (error) {
      const lines = source.split('\n');
      const at = /^source:(\d+)/.exec(error.stack)?.[1] - 1;
      const rest = lines.slice(at).join('\n');
      const startsThere = ([pattern]) => pattern.exec(rest)?.index < lines[at]?.length;
      const rewrite = rewritesFor(named).find(startsThere);
      if (!rewrite || rewrites === MAX_REWRITES) throw error;
      source = [...lines.slice(0, at), rest.replace(...rewrite)].join('\n');
    }
  }
}

// Runs what `asCommonJs` returned. `evaluate` then evaluates more source in the module's scope.
function load(source) {
  const module = { exports: {} };
  const body = `${source}\n;return function () { return eval(arguments[0]); };`;
  const evaluate = compileFunction(body, PARAMETERS).call(
    module.exports,
    module.exports,
    requireBuiltin,
    module,
  );
  return { module, evaluate: typeof evaluate === 'function' ? evaluate : eval };
}

// Replaces Math.random with the generator sfc32.
function seedRandom(seed) {
  let [a, b, c, counter] = [0, seed | 0, 0, 1];
  const next = () => {
    const result = (a + b + counter) | 0;
    counter = (counter + 1) | 0;
    a = b ^ (b >>> 9);
    b = (c + (c << 3)) | 0;
    c = (((c << 21) | (c >>> 11)) + result) | 0;
    return result >>> 0;
  };
  for (let round = 0; round < 12; round++) next();
  Math.random = () => ((next() >>> 5) * 2 ** 26 + (next() >>> 6)) / 2 ** 53;
}

const isName = (text) => /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(text);

module.exports = { asCommonJs, isName, load, requireBuiltin, seedRandom };
