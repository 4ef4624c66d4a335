"""BLEU and chrF from sacrebleu, RIBES and the length ratio, with intervals and paired tests."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from rnnglm.settings import TOKENIZERS
from rnnglm.tables import as_text
from rnnglm.translation.ribes import sentence_ribes
from treebanks import InputError, Origin, ReadOptions
from treebanks.files import input_name, read_documents

Lines = str | os.PathLike[str] | Sequence[str]
_RESAMPLES = 1000
_MAX_TOKENS = 5000
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_HAN = re.compile("[\u3400-\u9fff]")
# Segmented Chinese and Japanese have under two such characters a word.
_MAX_SEGMENTED_LENGTH = 3


@dataclass(frozen=True)
class OutputScores:
    """Scores run from 0 to 100. A margin is half a 95% bootstrap interval over sentences, and a
    p-value is from sacrebleu's paired bootstrap against the first output."""

    name: str
    bleu: float
    bleu_margin: float
    bleu_p: float | None
    chrf: float
    chrf_margin: float
    chrf_p: float | None
    ribes: float
    ribes_margin: float
    length_ratio: float


@dataclass(frozen=True)
class Scores:
    outputs: list[OutputScores]
    signature: str
    chrf_signature: str

    def as_dict(self) -> dict[str, Any]:
        """With one output, its figures also stand at the top level."""
        return (asdict(self.outputs[0]) if len(self.outputs) == 1 else {}) | asdict(self)

    def __str__(self) -> str:
        def cell(value: float, margin: float, p: float | None = None) -> str:
            return f"{value:.2f} ± {margin:.2f}" + ("" if p is None else f" (p = {p:.3f})")

        rows = [
            (
                x.name,
                cell(x.bleu, x.bleu_margin, x.bleu_p),
                cell(x.chrf, x.chrf_margin, x.chrf_p),
                cell(x.ribes, x.ribes_margin),
                f"{x.length_ratio:.3f}",
            )
            for x in self.outputs
        ]
        table = as_text([("output", "BLEU", "chrF", "RIBES", "length ratio"), *rows])
        tests = " p: a paired bootstrap against the first output." * (len(rows) > 1)
        signatures = f"BLEU: {self.signature}\nchrF: {self.chrf_signature}"
        return f"{table}\n\nIntervals are 95%.{tests}\n{signatures}"


def bleu(
    reference: Lines,
    outputs: Sequence[Lines] | Mapping[str, Lines],
    *,
    also: Sequence[Lines] = (),
    tokenize: str = "auto",
    lowercase: bool = False,
    read: ReadOptions | None = None,
) -> Scores:
    """Each of these is a file or a list of lines. `also` holds any further references."""
    if tokenize not in TOKENIZERS:
        raise InputError(f"--tokenize must be one of {', '.join(TOKENIZERS)}, not {tokenize!r}")
    if isinstance(outputs, str | os.PathLike) or not outputs:
        raise InputError("outputs must be a list of one or more files, or of lists of lines")
    first = _read(reference, "the reference", read)
    while first and not first[-1]:
        first.pop()
    if not first:
        raise InputError("no sentences found", input_name(reference, "the reference"))
    references = [first, *(_read(x, "a further reference", read, len(first)) for x in also)]
    for line, own in enumerate(zip(*references, strict=True), start=1):
        if not any(own):
            raise InputError(
                "this reference is blank", Origin(input_name(reference, "the list"), line)
            )
    named = (
        list(outputs.items())
        if isinstance(outputs, Mapping)
        else [(input_name(x, f"output {number}"), x) for number, x in enumerate(outputs, start=1)]
    )
    systems = [(name, _read(lines, name, read, len(first))) for name, lines in named]
    # An accent typed as two characters would match no output's.
    texts = [*references, *(lines for _, lines in systems)]
    is_composed = all(unicodedata.is_normalized("NFC", line) for lines in texts for line in lines)
    for lines in texts:
        lines[:] = (unicodedata.normalize("NFC", line) for line in lines)
    outcomes, signatures = _score(systems, references, _tokenizer(first, tokenize), lowercase)
    return Scores(outcomes, *(each + "|norm:nfc" * (not is_composed) for each in signatures))


def _read(source: Lines, name: str, read: ReadOptions | None, count: int = 0) -> list[str]:
    name, lines = input_name(source, name), source
    if isinstance(lines, str | os.PathLike):
        documents = read_documents(name, (read or ReadOptions()).encoding)
        lines = [line for document in documents for line in document.lines]
    lines = [line.strip() for line in lines]
    if count and (len(lines) < count or any(lines[count:])):
        raise InputError(f"has {len(lines):,} lines, but the reference has {count:,}", name)
    for number, line in enumerate(lines, start=1):
        if len(line) > 4 * _MAX_TOKENS or len(line.split()) > _MAX_TOKENS:
            raise InputError("this is far too long to be one sentence", Origin(name, number))
    return lines[: count or None]


def _tokenizer(reference: list[str], chosen: str) -> str:
    """sacrebleu's default would take a sentence written without spaces for one word."""
    text = " ".join(reference)
    unspaced = len(_UNSPACED.findall(text))
    if chosen != "auto" or unspaced <= _MAX_SEGMENTED_LENGTH * len(text.split()):
        return "13a" if chosen == "auto" else chosen
    return "zh" if len(_HAN.findall(text)) > 0.95 * unspaced else "char"


def _score(
    systems: list[tuple[str, list[str]]], references: list[list[str]], tokenize: str, lower: bool
) -> tuple[list[OutputScores], list[str]]:
    # sacrebleu takes None for a reference that a line lacks, though its types do not say so.
    given: Any = [[line or None for line in lines] for lines in references]
    try:
        metric = BLEU(lowercase=lower, force=True, tokenize=tokenize, references=given)
    except RuntimeError as error:
        raise InputError(f"--tokenize {tokenize}: {str(error).strip()}") from None
    metrics = {"BLEU": metric, "chrF": CHRF(lowercase=lower, references=given)}
    signatures, results = PairedTest(list(systems), metrics, None, "bs", _RESAMPLES)()

    def words(line: str) -> list[str]:
        return metric.tokenizer(line).lower().split()

    wanted = [[x for x in map(words, own) if x] for own in zip(*references, strict=True)]
    _, bleus, chrfs = results.values()
    outputs = []
    for (name, lines), one, other in zip(systems, bleus, chrfs, strict=True):
        pairs = zip(map(words, lines), wanted, strict=True)
        ribes = 100 * np.array(
            [max((sentence_ribes(found, each) for each in own), default=0) for found, own in pairs]
        )
        rng = np.random.default_rng(0)
        means = [rng.choice(ribes, len(ribes)).mean() for _ in range(_RESAMPLES)]
        margin = float(np.ptp(np.percentile(means, [2.5, 97.5])) / 2)
        outputs.append(
            OutputScores(
                name,
                *_figures(one, bleus[0]),
                *_figures(other, chrfs[0]),
                float(np.mean(ribes)),
                margin,
                metric.corpus_score(lines, None).ratio,
            )
        )
    return outputs, list(map(str, signatures.values()))


def _figures(result: Any, first: Any) -> tuple[float, float, float | None]:
    """sacrebleu gives two equal outputs its lowest p-value, as if they surely differed."""
    is_tie = result is not first and result.score == first.score
    return float(result.score), float(result.ci), 1.0 if is_tie else result.p_value
