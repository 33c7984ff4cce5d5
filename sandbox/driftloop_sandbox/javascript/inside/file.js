// Runs a whole file as `node FILE` does.
'use strict';

const { compileFunction } = require('vm');

const channel = require('./channel.js');
const { asCommonJs, requireBuiltin } = require('./scope.js');

const PARAMETERS = ['exports', 'require', 'module', '__filename', '__dirname'];

function serve(source) {
  let run;
  try {
    run = compiled(source);
  } catch (error) {
    return channel.reply(channel.SYNTAX_ERROR, channel.described(error));
  }
  channel.reply(channel.READY);
  process.on('uncaughtException', fail);
  process.on('unhandledRejection', fail);
  process.on('beforeExit', () => {
    if (process.exitCode) fail(new Error(`its exit code is ${process.exitCode}`));
    end(channel.RETURNED, 'null');
  });
  try {
    run();
  } catch (error) {
    fail(error);
  }
}

function compiled(source) {
  try {
    const module = { exports: {} };
    const require = Object.assign((name) => requireBuiltin(name), { main: module });
    const body = compileFunction(source, PARAMETERS);
    return () => body.call(module.exports, module.exports, require, module, '/test.js', '/');
  } catch (error) {
    // The versions of Node.js with this feature also try the file as an ES module.
    if (!process.features.require_module) throw error;
    return compiledAsModule(source);
  }
}

// An ES module is strict, and has none of CommonJS's names but in what stands for its own syntax.
function compiledAsModule(source) {
  const script = asCommonJs(source, { require: '$require', module: '$module' });
  const body = compileFunction(`'use strict'; ${script}`, ['$require', '$module']);
  return () => body(requireBuiltin, {});
}

const fail = (error) => end(channel.RAISED, channel.described(error));

function end(kind, body) {
  channel.reply(kind, body);
  channel.request(); // it waits here for the host to end the process
}

module.exports = { serve };
