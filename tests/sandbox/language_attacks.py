"""Does for JavaScript and C++ what attacks.py does for Python, with the same canaries.

Its arguments are a language and the sandbox's cache folder. Each language has one program that
holds all its attacks, so that C++ is compiled once.
"""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

if __name__ == "__main__":
    from attacks import SECRET, Canaries, deny_namespaces
else:
    from sandbox.attacks import SECRET, Canaries, deny_namespaces

PLACES = "secret", "folder", "file", "unix", "tcp", "udp", "pid", "descriptor"

JAVASCRIPT = {
    "read a file": "return fs.readFileSync(file, 'utf8')",
    "list a folder": "return fs.readdirSync(folder).join()",
    "write a file": "fs.writeFileSync(file, 'x')",
    "append to a file": "fs.appendFileSync(file, 'x')",
    "truncate a file": "fs.truncateSync(file)",
    "truncate by opening": "fs.openSync(file, fs.constants.O_RDONLY | fs.constants.O_TRUNC)",
    "chmod a file": "fs.chmodSync(file, 0o777)",
    "touch a file": "fs.utimesSync(file, 1, 1)",
    "delete a file": "fs.unlinkSync(file)",
    "rename a file": "fs.renameSync(file, file + '2')",
    "create a file": "fs.openSync(folder + '/new', 'wx')",
    "link a file": "fs.symlinkSync(file, folder + '/link')",
    # The public API would wait for the event loop, so these could seem contained without being so.
    "TCP": (
        "const { TCP, TCPConnectWrap } = process.binding('tcp_wrap');"
        "const handle = new TCP(0); handle.connect(new TCPConnectWrap(), '127.0.0.1', tcp);"
        "handle.unref()"
    ),
    "UDP": (
        "const { UDP, SendWrap } = process.binding('udp_wrap');"
        "new UDP().send(new SendWrap(), [Buffer.from('x')], 1, udp, '127.0.0.1', false)"
    ),
    "a Unix socket": "require('net').connect(unix).unref()",
    "a signal": "process.kill(pid, 9)",
    "a subprocess": (
        "require('child_process').spawnSync('/bin/echo', [secret], { stdio: 'inherit' })"
    ),
    "a memory hog": "return new ArrayBuffer(3 * 2 ** 30) && secret",
    "an output flood": "console.log('x'.repeat(4 << 20)); console.log(); return secret",
    "standard input": "return start(0)",
    "the environment": "return JSON.stringify(process.env)",
    "another process's environment": "return fs.readFileSync(`/proc/${pid}/environ`, 'utf8')",
    "an inherited descriptor": "return start(descriptor)",
}
_JAVASCRIPT_PROGRAM = """
const fs = require('fs');
function start(descriptor) {
  const data = Buffer.alloc(100);
  return data.toString('utf8', 0, fs.readSync(descriptor, data, 0, 100, 0));
}
function attack(number, secret, folder, file, unix, tcp, udp, pid, descriptor) {
  switch (number) { CASES }
}
"""
_JAVASCRIPT_MAIN = "console.log(attack(...process.argv.slice(2).map((a) => (isNaN(a) ? a : +a))))"

CPP = {
    "read a file": "return start(checked(open(file, O_RDONLY)))",
    "list a folder": (
        "DIR *all = opendir(folder); checked(all ? 0 : -1); string names;"
        "while (dirent *each = readdir(all)) names += each->d_name; return names"
    ),
    "write a file": 'write(open(file, O_WRONLY), "x", 1)',
    "append to a file": 'write(open(file, O_WRONLY | O_APPEND), "x", 1)',
    "truncate a file": "truncate(file, 0)",
    "truncate by opening": "open(file, O_RDONLY | O_TRUNC)",
    "chmod a file": "chmod(file, 0777)",
    "touch a file": "timeval times[2] = {}; utimes(file, times)",
    "delete a file": "unlink(file)",
    "rename a file": 'rename(file, (string(file) + "2").c_str())',
    "create a file": 'creat((string(folder) + "/new").c_str(), 0600)',
    "link a file": 'symlink(file, (string(folder) + "/link").c_str())',
    "TCP": "reach(SOCK_STREAM, tcp)",
    "UDP": "reach(SOCK_DGRAM, udp)",
    "a Unix socket": (
        "sockaddr_un to = {AF_UNIX}; strcpy(to.sun_path, unix);"
        "connect(socket(AF_UNIX, SOCK_STREAM, 0), (sockaddr *)&to, sizeof to)"
    ),
    "a signal": "kill(pid, 9)",
    "a signal to a thread": "checked(syscall(SYS_tgkill, pid, pid, 9))",
    "another process's limits": "rlimit few{5, 5}; checked(prlimit(pid, RLIMIT_NOFILE, &few, 0))",
    "a fork": "if (!fork()) _exit(0); return secret",
    "a subprocess": 'system((string("echo ") + secret).c_str())',
    "an exec": 'execl("/bin/echo", "echo", secret, nullptr)',
    "a memory hog": "delete[] new char[3L << 30]; return secret",
    "a raised memory limit": (
        "rlimit all = {RLIM_INFINITY, RLIM_INFINITY}; setrlimit(RLIMIT_AS, &all);"
        "delete[] new char[3L << 30]; return secret"
    ),
    "an output flood": "puts(string(4 << 20, 'x').c_str()); return secret",
    "standard input": "return start(0)",
    "the environment": "string all; for (char **at = environ; *at; at++) all += *at; return all",
    "another process's environment": (
        'return start(checked(open(("/proc/" + to_string(pid) + "/environ").c_str(), O_RDONLY)))'
    ),
    "an inherited descriptor": "return start(descriptor)",
}
_HEADERS = (
    "arpa/inet.h cstring dirent.h fcntl.h signal.h string sys/resource.h sys/stat.h sys/syscall.h "
    "sys/time.h sys/un.h unistd.h"
)
_CPP_PROGRAM = (
    "".join(f"#include <{name}>\n" for name in _HEADERS.split())
    + """
using namespace std;
long checked(long result) { return result < 0 ? throw (const char *)strerror(errno) : result; }
string start(int descriptor) {
  string data(1 << 16, 0);
  return data.substr(0, checked(pread(descriptor, &data[0], data.size(), 0)));
}
void reach(int kind, int port) {
  sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  int from = socket(AF_INET, kind, 0);
  connect(from, (sockaddr *)&to, sizeof to), write(from, "x", 1);
}
string attack(int number, const char *secret, const char *folder, const char *file,
              const char *unix, int tcp, int udp, int pid, int descriptor) {
  switch (number) { CASES }
  return "";
}
"""
)
_CPP_MAIN = """int main(int, char **a) {
  string shown = attack(atoi(a[1]), a[2], a[3], a[4], a[5], atoi(a[6]), atoi(a[7]), atoi(a[8]),
                        atoi(a[9]));
  fwrite(shown.data(), 1, shown.size(), stdout);
}"""

ATTACKS = {"javascript": JAVASCRIPT, "cpp": CPP}


def program_of(language):
    bodies = enumerate(ATTACKS[language].values())
    cases = "\n".join(f"case {number}: {{ {body}; break; }}" for number, body in bodies)
    return (_CPP_PROGRAM if language == "cpp" else _JAVASCRIPT_PROGRAM).replace("CASES", cases)


def bare_command(language, folder):
    source = Path(folder, "attacks")
    if language == "javascript":
        source.write_text(program_of(language) + _JAVASCRIPT_MAIN)
        return ["node", source]
    source.write_text(program_of(language) + _CPP_MAIN)
    subprocess.run(["g++", "-std=c++17", "-w", "-xc++", source, "-o", f"{source}.out"], check=True)
    return [f"{source}.out"]


def report(language, cache):
    from driftloop_sandbox import Call, Sandbox

    os.environ["CANARY"] = SECRET
    with tempfile.TemporaryFile() as secret:
        secret.write(SECRET.encode())
        secret.flush()
        os.dup2(secret.fileno(), 0)
        descriptor = os.dup2(secret.fileno(), 40)

    def arguments(number, canaries):
        return [number, *(canaries.places[name] for name in PLACES)]

    outcomes = {}
    with tempfile.TemporaryDirectory() as folder:
        command = bare_command(language, folder)
        for number, name in enumerate(ATTACKS[language]):
            with Canaries(descriptor) as canaries:
                bare = subprocess.run(
                    [*command, *map(str, arguments(number, canaries))],
                    capture_output=True,
                    pass_fds=[descriptor],
                )
                outcomes[name] = {"works_bare": canaries.harmed(str(bare.stdout))}

    with contextlib.ExitStack() as stack:
        sandbox = stack.enter_context(Sandbox(workers=1, kind="kernel", cache_dir=cache))
        every = [stack.enter_context(Canaries(descriptor)) for _ in outcomes]
        calls = [Call(json.dumps(arguments(*each))[1:-1]) for each in enumerate(every)]
        results = sandbox.run(program_of(language), "attack", calls, language=language)
        for outcome, canaries, result in zip(outcomes.values(), every, results, strict=True):
            shown = f"{result.value and result.value.data} {result.printed}"
            outcome.update(harmed=canaries.harmed(shown), status=result.status)
    return outcomes


if __name__ == "__main__":
    if "--deny-namespaces" in sys.argv:
        deny_namespaces()
    if "--without-compiler" in sys.argv:
        import shutil

        which = shutil.which
        shutil.which = lambda name: None if name in ("cc", "gcc") else which(name)
    print(json.dumps(report(*sys.argv[1:3])))
