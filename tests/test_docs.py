import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S
    )
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "runs/rnng - runs/lstm" in capsys.readouterr().out


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^.*pytest$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
