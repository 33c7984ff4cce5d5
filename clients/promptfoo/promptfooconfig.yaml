description: Does the program still work after two round trips through text?

prompts:
  - "{{text}}"

providers:
  - id: file://driftloop_promptfoo.py
    label: driftloop
    config:
      cycles: 2
      # model: q4  # an alias. Default: the server's first model

evaluateOptions:
  cache: false  # promptfoo cannot tell when the server's model has changed

defaultTest:
  assert:
    - type: python
      value: file://driftloop_promptfoo.py

tests:
  - vars:
      text: Return the sum of two numbers.
      task:
        entry_point: add
        code: |
          def add(a, b):
              return a + b
        tests:
          - { input: "2, 3", output: "5" }
          - { input: "-1, 1" }
  - vars:
      text: Remove duplicates from a list, keeping the first of each in its place.
      task:
        entry_point: dedupe
        code: |
          def dedupe(items):
              return list(dict.fromkeys(items))
        tests:
          - { input: "[3, 1, 3, 2]", output: "[3, 1, 2]" }
          - { input: "[]" }
