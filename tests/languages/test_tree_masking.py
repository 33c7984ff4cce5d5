"""Masking JavaScript, TypeScript and C++ hides names and keeps behaviour."""

import re
from dataclasses import replace

import pytest

from driftloop_server.core.language import Masking
from driftloop_server.core.task import Task, Test
from driftloop_server.languages import language_named
from running import execution_of

# In each program, `solve(2)` is 7, and every name that starts with `my` must be hidden.
JAVASCRIPT = [
    "function solve(myN) { const myBox = { myN }; const { myN: myM, z = 5 } = myBox;"
    " return myM + z; }".replace("myN", "n"),
    "const solve = (myN) => { { const Math = 1; myN += Math; } return Math.max(myN, 7); };",
    "function solve(myN) { { var myLate = 5; } return myAdd(myN); function myAdd(myX) "
    "{ return myX + myLate; } }",
    "function length(myS) { return myS.length; }\n"
    "function solve(myN) { return length('abcde') + { length: myN }.length; }",
    "function solve(myN) { myTotal = 5; for (myI of [myN]) myTotal += myI; return myTotal; }",
    "const solve = function myAgain(myN) { return myN ? myAgain(myN - 1) + 1 : 5; };",
    "function solve(myN) { return +`${myN /* a\n */ + 5}` // seven\n }",
    "function solve(myN) { const seen = 5; return eval('seen') + myN; }",
    "function solve(myN) { try { throw { code: 5 }; } catch ({ code: myC }) "
    "{ return myC + myN; } }",
    "class Box { #v = 5; add(myX, ...myRest) { return this.#v + myX + myRest.length; } }\n"
    "function solve(myN) { return new Box().add(myN); }",
    "function solve(myN) { const func = 5, v1 = /\\/\\/ x/.test('// x'); return v1 * func + myN; }",
    "function solve(myN) { let myA = myN /* a */ // b\n myA += 5\n return myA }",
]
TYPESCRIPT = [
    "enum Step { One = 1, Two, Five = One + Two * 2, Name = 'x' }\n"
    "function solve(myN: number): number {"
    " return Step[Step.Five] === 'Five' ? Step.Five + myN : 0 }",
    "interface Sized { size(): number }\nabstract class Base<T> { abstract z: T; protected b = 1;"
    " abstract size(): number; }\nclass Box extends Base<number> implements Sized { z = 0;"
    " constructor(private readonly held: number, public more = 4) { super(); }"
    " override size(): number { return this.held + this.more + this.b; } }\n"
    "export function solve(myN: number) { return new Box(myN).size(); }",
    "function myPick<T>(myXs: T[], myAt?: number): T;\n"
    "function myPick<T>(this: void, myXs: T[], myAt?: number): T { return myXs[myAt ?? 0]!; }\n"
    "const solve = (myN: number)\n  : number => { let myF!: (myX: number) => number;"
    " myF = (myX) => <number>myX; const myM = new Map<string, Array<number>>();"
    " return myF(myPick<number>([5] as const as any) satisfies number) + myN + myM.size; };",
    "namespace Sums.Inner { export let seen = 0; export interface Box { v: number }"
    " const myStep = 1; export function add() { seen += myStep; } }\n"
    "namespace Sums.Inner { export const more = () => { add(); return 2; };"
    " export namespace Deep { export enum E { A = 1 } } }\n"
    "import { type Heap, Unused } from 'nowhere';\nimport os = require('os');\n"
    "function solve(myN: number) { Sums.Inner.seen = 1; const myM = Sums.Inner.more();"
    " return myN + myM + Sums.Inner.seen + Sums.Inner.Deep.E.A * os.EOL.length; }",
]
CPP = [
    "using namespace std;\nint count(int myN) { return myN; }\n"
    "int solve(int myN) { vector<int> myV(myN), myW(myN * myN); int myMost = 0;"
    " { int max = 1; myMost = max; } return max(myMost, 0) + count(0) + myV.size()"
    " + count(myW.begin(), myW.end(), 0) + std::count(myV.begin(), myV.end(), 9); }",
    "int size = 100;\nstruct Base { int size; };\n"
    "struct Box : Base { Box(int myS) { size = myS; } int more(); };\n"
    "int Box::more() { return size + ::size / 20; }\n"
    "int solve(int myN) { return Box(myN).more(); }",
    "#define BASE 3 // three\n#define myTwice(x) (myOnce(x) + seen)\n"
    "template <typename T, int N = 1> T myOnce(T myX) { return myX * N; }\n"
    "int solve(int myN) { int seen = 2; return myTwice(myN) + myOnce<int, 1>(BASE); }",
    "int myOdd(int);\nconst int MY = 2;\nstd::vector<int> myTable(MY);\n"
    "int solve(int myN) { auto [myA, myB] = std::pair{1, 2};"
    " auto myAdd = [&, myK = myB](int myX) { return myX + myK + myA; };"
    " for (auto& myE : myTable) myE = myOdd(1); return myAdd(myN) + myTable[0] + myTable[1]; }\n"
    "int myOdd(int myN) { return myN % 2; }",
    "int solve(int myN, std::vector<int> mySeen = {}) { int** myRows = new int*[myN];"
    " switch (myN) { case 1 ... 3: return typeid(myN) == typeid(int) ? 7 : 0; } return 0; }",
    "using namespace std;\n"
    "int max(vector<int> myA, vector<int> myB) { return max(myA[0], myB[0]); }\n"
    "int solve(int myN) { return max(vector<int>{myN}, vector<int>{7}); }",
]
CASES = [
    *(("javascript", code) for code in JAVASCRIPT),
    *(("typescript", code) for code in TYPESCRIPT),
    *(pytest.param("cpp", code, marks=pytest.mark.thorough) for code in CPP),
]


def task_of(language, code, **fields):
    given = {"id": "t", "text": "t", "entry_point": "solve", "tests": (Test("2", "7"),)}
    return Task(**given | fields, code=code, language=language)


@pytest.mark.parametrize(("name", "code"), CASES, ids=lambda value: value[:12])
def test_masking_keeps_behaviour(sandbox, name, code):
    language, task = language_named(name), task_of(name, code)
    masked = language.mask_task(task, Masking.ALL)
    assert not re.findall(r"\bmy[A-Z]\w*|solve|three|seven", masked.code)
    assert execution_of(masked.program(masked.code), task, sandbox).detail == ""
    assert masked.shape(masked.extract_code(masked.code)).equals(masked.shape(masked.code))


def test_a_text_is_masked_in_pythons_spelling_too():
    code = "const isPrime = (low) => low > 1;"
    task = task_of("javascript", code, entry_point="isPrime", text="is_prime(low) or isPrime")
    masked = language_named("javascript").mask_task(task, Masking.ALL)
    assert masked.text == "func(low) or func\n\nIn the signature, low is `v1`."
    assert masked.signature.header == "const func = (v1) => {"


def test_a_given_helper_has_one_mask_in_the_text_the_signature_and_a_reply():
    context = "const LIMIT = 5;\n\n// It adds.\nfunction addLimit(n) { return n + LIMIT; }"
    task = task_of("javascript", "function solve(k) { return addLimit(k); }", context=context)
    masked = language_named("javascript").mask_task(
        replace(task, text="Use addLimit."), Masking.ALL
    )
    assert masked.text == "Use helper_1."
    assert masked.signature.context.endswith("function helper_1(v2) { return v2 + LIMIT; }")
    code = masked.extract_code("  return helper_1(v1);\n}")
    assert masked.written_part(code).split() == ["return", "helper_1(v1);"]


def test_a_shape_ignores_names_layout_and_quotes_but_not_operators():
    def shape(code):
        return language_named("javascript").compute_shape(code, "f")

    one = shape("function f(a) { if (a) { return a + 'x'; } }")
    assert one.equals(shape('function f(b) {\n  // why\n  if (b) {\n    return b + "x"\n  }\n}'))
    other = shape("function f(a) { if (a) { return a - 'x'; } }")
    assert not one.equals(other)
    assert 0.5 < one.similarity(other) < 1
    assert one.branches == 1


def test_a_helper_named_like_the_librarys_is_masked_if_every_call_is_its_own():
    code = (
        "int gcd(int a, int b) { return b ? gcd(b, a % b) : a; }\n"
        "int solve(const std::vector<int> &all) { return gcd(all[0], 6); }"
    )
    assert "gcd" not in language_named("cpp").mask_task(task_of("cpp", code), Masking.ALL).code
