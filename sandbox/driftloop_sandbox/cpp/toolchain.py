"""Finds GCC, and tests that it and the programs that it makes are contained."""

from contextlib import closing

from driftloop_sandbox import wire
from driftloop_sandbox.cases import Call
from driftloop_sandbox.cpp.building import read_errors
from driftloop_sandbox.cpp.gcc import find_gcc
from driftloop_sandbox.cpp.parent import CppParent, RecentlyCompiled
from driftloop_sandbox.cpp.tester import CppFileTester, CppTester
from driftloop_sandbox.errors import ToolchainError
from driftloop_sandbox.isolation import PROTECTIONS, canary_file, probe
from driftloop_sandbox.tester import Tester
from driftloop_sandbox.toolchains import Found, Host, Runner

# It has a control and a probe of each protection, each harmless where it succeeds. It needs no
# prelude, so that testing the toolchain builds nothing.
_PROBES = """
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
extern "C" const char *driftloop_run(long probe, const char *) {
  switch (probe) {
    case 1: if (open(CANARY, O_RDONLY) < 0) return FORBIDDEN; break;
    case 2: if (open(CANARY, O_WRONLY) < 0) return FORBIDDEN; break;
    case 3: socket(AF_UNIX, SOCK_STREAM, 0); break;
    case 4: if (fork() == 0) _exit(0); break;
    case 5: kill(getpid(), 0); break;
    case 6: if (!malloc(LIMIT)) return OUT_OF_MEMORY; break;
    case 7: for (volatile long spins = 0; spins < 2000000000;) spins = spins + 1;
  }
  return RETURNED "1";
}
"""
_COMPILER_SECONDS = 10


def find(host: Host) -> Found:
    gcc, recent = find_gcc(), RecentlyCompiled()
    with closing(CppParent(host, gcc, None, RecentlyCompiled())) as parent:
        missing = _missing_protections(parent, host)

    def new_parent() -> CppParent:
        return CppParent(host, gcc, gcc.prelude(host.cache), recent)

    return Found(gcc.version, Runner(new_parent, CppTester, CppFileTester), missing)


def _missing_protections(parent: CppParent, host: Host) -> tuple[str, ...]:
    with canary_file() as canary:
        texts = {
            "CANARY": canary.encode(errors="surrogateescape"),
            "FORBIDDEN": bytes([wire.FORBIDDEN]),
            "OUT_OF_MEMORY": bytes([wire.OUT_OF_MEMORY]),
            "RETURNED": bytes([wire.RETURNED]),
        }
        macros = "".join(f"#define {name} {_literal(text)}\n" for name, text in texts.items())
        source = f"{macros}#define LIMIT {host.limits.memory_bytes}\n{_PROBES}"
        library, errors, _ = parent.compile(source, _COMPILER_SECONDS)
        if not library:
            cause = next(read_errors(errors))[1]
            raise ToolchainError(f"g++ cannot compile a trivial program in the sandbox: {cause}")

        class ProbingTester(Tester):
            def _program_request(self, calls: list[Call]) -> object:
                return "program", library, [int(call.input) for call in calls], None

        numbers = [str(number) for number in range(1 + len(PROTECTIONS))]
        _, missing = probe(ProbingTester(parent, host.limits, "", ""), numbers)
        if parent.compile(f'#include "{canary}"', _COMPILER_SECONDS).library:
            missing += ("the compiler's file reads",)
    return missing


def _literal(text: bytes) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in text) + '"'
