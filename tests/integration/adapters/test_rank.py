"""Which process of a job is debugged."""

import pytest

from support.debugging import python, sotdb, write

SOURCE = """
    import sotdb

    @sotdb.capture
    def double(number):
        return number * 2

    print("result", double(2))
    raise SystemExit(3)
"""


@pytest.fixture
def program(tmp_path):
    return write(tmp_path, "program.py", SOURCE)


@pytest.mark.parametrize(
    ("options", "variables", "chosen"), [((), {}, 0), (("--rank", "1"), {}, 1), ((), {"SOTDB_RANK": 1}, 1)]
)
def test_only_the_chosen_rank_stops_or_reports(program, options, variables, chosen):
    for rank in (0, 1):
        job = {"RANK": rank, "WORLD_SIZE": 2, **variables}
        run = sotdb("run", "--batch", "-ex", "break double", *options, program, **job)
        explain = sotdb("explain", *options, program, **job)
        assert run.returncode == explain.returncode == 3
        if rank == chosen:
            assert "Breakpoint 1, double" in run.stdout and "1 graph" in explain.stdout
        else:
            assert run.stdout == explain.stdout == "result 4\n"
            assert ("runs without the debugger" in run.stderr) == (chosen == 0)


def test_breakpoints_that_the_program_sets_stop_one_rank(tmp_path):
    program = write(tmp_path, "program.py", SOURCE.replace("print(", "sotdb.add_breakpoint(__file__, 5); print("))
    outputs = [python(program, RANK=rank, WORLD_SIZE=2, SOTDB_RANK=1).stdout for rank in (0, 1)]
    assert outputs[0] == "result 4\n" and "Breakpoint 1, double" in outputs[1]


@pytest.mark.parametrize(
    ("rank", "variables", "message"),
    [
        ("2", {"RANK": 0, "WORLD_SIZE": 2}, "there is no rank 2; the job has 2 ranks"),
        ("1", {}, "torchrun --nproc-per-node 2 -m sotdb run"),
        ("first", {}, "the rank"),
    ],
)
def test_a_rank_that_the_job_lacks_is_wrong_usage(program, rank, variables, message):
    run = sotdb("run", "--rank", rank, program, **variables)
    assert (run.returncode, run.stdout) == (2, "") and message in run.stderr
