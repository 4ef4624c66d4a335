import json

import pytest

import rnnglm
from rnnglm.analyses.formulas import Formula
from rnnglm.analyses.syntaxgym import _read_suite
from treebanks import InputError

SURPRISALS = {("1", "a-b"): 2.0, ("2", "a-b"): 5.0, ("*", "c"): 7.0005}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(1;%a-b%) < (2;%a-b%)", True),
        ("[(1;%a-b%)+(2;%a-b%)]=(*;%c%)", True),
        ("(2;%a-b%) - (1;%a-b%) - 1 > 3", False),
        ("(2;%a-b%) - [(1;%a-b%) - 1] > 3.5", True),
        ("((1;%a-b%) > 0) & ((2;%a-b%) < 0)", False),
        ("1 > 2 & 1 > 0 | 3 - -1 = 4", True),
        ("[" * 5000 + "1<2" + "]" * 5000, True),
    ],
    ids=lambda value: str(value)[:40],
)
def test_formulas(text, expected):
    assert Formula(text).holds(SURPRISALS) is expected


@pytest.mark.parametrize("text", ["", "1 <", "[1 < 2", "[1 < 2)", "1 2 < 3", "1 + 2", "exit() < 1"])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match=r"\w"):
        Formula(text)


def write_suite(path, formulas, items):
    def condition(name, contents):
        regions = [{"region_number": n, "content": x} for n, x in enumerate(contents, start=1)]
        return {"condition_name": name, "regions": regions[::-1]}

    content = {
        "meta": {"name": path.stem, "metric": "sum"},
        "predictions": [{"type": "formula", "formula": each} for each in formulas],
        "items": [{"conditions": list(map(condition, ("a", "b"), item))} for item in items],
    }
    path.write_text(json.dumps(content))
    return path


@pytest.mark.parametrize("model", ["rnng", "lstm"])
def test_accuracy_follows_from_the_surprisals_of_regions(model, trained, run, tmp_path):
    known, unknown = ["we", "saw the gull", ""], ["we", "Dr. didn't, zebra", "sank."]
    items = [(known, unknown), (known, unknown), (unknown, known), (known, known)]
    write_suite(tmp_path / "number_x.json", ["(2;%a%) < (2;%b%)", "(1;%a%) = (1;%b%)"], items)
    write_suite(tmp_path / "number_y.json", ["(3;%a%) = 0"], items[:1])
    [bits] = rnnglm.surprisal(trained[model], ["we Dr. did n't , zebra sank ."], beam=20).bits
    formula = f"[(2;%b%) = {bits[1:6].sum()}] & [(*;%b%) = {bits[:8].sum()}]"
    write_suite(tmp_path / "own.json", [formula], items[:1])

    found = json.loads(run("syntaxgym", trained[model], tmp_path, "--beam", 20, "--json").stdout)
    assert [each["by_prediction"] for each in found["suites"]] == [[50, 100], [100], [100]]
    assert found["circuits"] == {"Agreement": 75}
    assert found["accuracy"] == pytest.approx(250 / 3)
    assert "Agreement" in run("syntaxgym", trained[model], tmp_path / "number_y.json").stdout


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-1], "line 1: not JSON"),
        (lambda text: "[]", "not a SyntaxGym suite"),
        (lambda text: text.replace("(1;%a%)", "(4;%a%)"), "item 1 lacks region 4 of 'a'"),
        (lambda text: text.replace("(1;%a%)", "__import__('os')"), "cannot be read"),
        (lambda text: text.replace('"sum"', '"all"'), "the metric must be"),
    ],
)
def test_a_faulty_suite_is_named(damage, message, trained, tmp_path):
    path = write_suite(tmp_path / "x.json", ["(1;%a%) < 1"], [(["we"], ["they"])])
    path.write_text(damage(path.read_text()))
    with pytest.raises(InputError, match=f"x.json.*{message}"):
        rnnglm.syntaxgym(trained["lstm"], path)


def test_all_the_published_suites_are_read(shared):
    suites = list(map(_read_suite, (shared / "data" / "syntaxgym").glob("*.json")))
    assert len(suites) == 34
    assert sum(len(item) for suite in suites for item in suite.items) == 3304
