;; A shared library that sets PYTHONHASHSEED=0 before the interpreter starts. componentize-py has
;; no such option, so each build would otherwise put a set of strings in an order of its own.
(module
  (@dylink.0 (mem-info (memory 32 0)) (needed "libc.so"))
  (import "env" "memory" (memory 1))
  (import "env" "__memory_base" (global $base i32))
  (import "env" "setenv" (func $setenv (param i32 i32 i32) (result i32)))
  (data (global.get $base) "0\00PYTHONHASHSEED\00")
  (func (export "__wasm_call_ctors")
    (drop (call $setenv (i32.add (global.get $base) (i32.const 2)) (global.get $base) (i32.const 1)))))
