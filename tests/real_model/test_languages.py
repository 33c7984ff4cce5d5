"""A real model writes each language, and goes through another, over gRPC."""

import pytest

from driftloop import messages as m


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "via"),
    [
        ("python", "javascript"),
        pytest.param("javascript", "cpp", marks=pytest.mark.slow),
        pytest.param("typescript", "", marks=pytest.mark.slow),
        pytest.param("cpp", "python", marks=pytest.mark.slow),
    ],
)
def test_the_models_programs_are_found_and_run(client, language, via):
    count = 10 if via == "cpp" else 2  # little of this model's C++ compiles
    tasks = m.TaskSet(generate=m.Generate(count=count, difficulty=1), language=language)
    options = m.Options(cycles=1, sampling=m.Sampling(max_tokens=96))
    asked = m.RunStudyRequest(task_set=tasks, starts=[m.MODALITY_CODE], via=via, options=options)
    *events, last = client.run_study(asked)
    assert (last.summary.task_count, last.summary.error_total) == (count, 0)
    written = [event.step for event in events if event.step.index and event.step.execution.tests]
    judged = {m.STATUS_PASSED, m.STATUS_WRONG_VALUE}
    assert {step.language for step in written if step.status in judged} == {"", via}
