"""Real training loops print the same under `--native` as under python. `make test-trainers` runs these."""

from pathlib import Path

import pytest

from support import debugging

HERE = Path(__file__).parent


@pytest.mark.parametrize("program", ["fit_with_lightning.py", "train_with_transformers.py"])
def test_a_trainer_prints_what_it_prints_under_python(program, tmp_path, monkeypatch):
    monkeypatch.setattr(debugging, "TIME_LIMIT", 600)
    plain = debugging.python(HERE / program, cwd=tmp_path)
    assert plain.returncode == 0 and plain.stdout, plain.stderr
    native = debugging.sotdb("explain", "--native", "-o", "report.txt", HERE / program, cwd=tmp_path)
    assert (native.returncode, native.stdout) == (0, plain.stdout), native.stderr
    assert "sotdb:" not in native.stderr
    assert not (tmp_path / "report.txt").read_text().startswith("0 graphs")
