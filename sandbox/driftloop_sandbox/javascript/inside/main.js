// Readies Node.js, forks it if there is an addon to do so, and then serves one job.
'use strict';

const channel = require('./channel.js');
const file = require('./file.js');
const judge = require('./judge.js');
const program = require('./program.js');
const { seedRandom } = require('./scope.js');

// Node.js ignores this signal, and removing its last listener makes printing too much fatal again.
process.on('SIGXFSZ', () => {}).removeAllListeners('SIGXFSZ');

// As in Python, these fail one test and spare the next.
for (const name of ['exit', 'reallyExit', 'abort']) {
  process[name] = (code = '') => {
    throw new Error(`process.${name}(${code}) was called`);
  };
}

const addon = process.env.DRIFTLOOP_ADDON;
if (addon) {
  for (const name of ['assert', 'crypto', 'util']) require(name);
  console.log('%s', 'Printing loads modules too.', [{}]);
  program.warmUp();
  process.dlopen({ exports: {} }, addon);
}

seedRandom(Number(process.hrtime.bigint() % 2n ** 32n)); // all forks share the seed of V8's own
channel.reply(channel.READY);
const [role, ...job] = channel.request();
({ file, judge, program })[role].serve(...job);
