import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_python_example_runs(tmp_path, monkeypatch, capsys):
    [example] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S
    )
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert "runs/rnng - runs/lstm" in capsys.readouterr().out


def test_the_tutorial_runs_at_a_small_size(run, treebank, tmp_path, monkeypatch):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S)
    monkeypatch.chdir(tmp_path)
    for line in "".join(blocks).replace("\\\n", "").splitlines():
        line = re.sub(r"ptb-sample:(\w+)", lambda split: shlex.quote(str(treebank[split[1]])), line)
        program, *arguments = shlex.split(line)
        assert program == "rnnglm"
        if arguments[0] == "train" and "ngram" not in arguments:
            arguments += ["--size", 16, "--layers", 1, "--epochs", 2, "--learning-rate", 0.1]
        if arguments[0] in ("compare", "parse", "surprisal"):
            arguments += ["--particles", 20]
        run(*arguments)
    assert "mean of 2 seeds" in (tmp_path / "report.html").read_text("utf-8")
    assert "runs/transformer" in (tmp_path / "table.tex").read_text()


def test_ci_runs_the_readmes_test_command():
    [command] = re.findall(r"^.*pytest$", (ROOT / "README.md").read_text("utf-8"), re.M)
    assert command in (ROOT / ".ci/run").read_text().splitlines()
