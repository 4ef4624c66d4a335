"""Does a model's surprisal predict the Natural Stories reading times?

FOLDER holds all-parses-aligned.txt.penn and processed_wordinfo.tsv from that corpus (Futrell et
al. 2021). Each word's mean reading time is regressed on its length and log frequency, with and
without its surprisal; the word before gets the same three terms, since effects spill over.
"""

import csv
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np

import rnnglm
from treebanks import Sentence, read_trees


def surprisal_by_zone(model: str, folder: Path, stories: int) -> dict[tuple[int, int], float]:
    """A zone is what readers saw at once, such as `didn't,`. Its tokens' surprisals add up."""
    sentences, zones = [], []
    for tree in read_trees(folder / "all-parses-aligned.txt.penn"):
        words, _, codes = zip(*(leaf.rpartition("/") for leaf in tree.words), strict=True)
        own = [tuple(map(int, code.split(".")[:2])) for code in codes]
        if own[0][0] <= stories:
            sentences.append(Sentence(words))
            zones.append(own)
    totals = defaultdict(float)
    for own, bits in zip(zones, rnnglm.surprisal(model, sentences).bits, strict=True):
        for zone, value in zip(own, bits, strict=False):
            totals[zone] += value
    return totals


def held_out_r_squared(predictors: np.ndarray, times: np.ndarray, stories: np.ndarray) -> float:
    """Each story is predicted from a fit to the others."""
    errors = []
    for story in np.unique(stories):
        held = stories == story
        weights = np.linalg.lstsq(predictors[~held], times[~held])[0]
        residuals = times[held] - predictors[held] @ weights
        errors += list(residuals - residuals.mean())
    centred = [times[stories == x] - times[stories == x].mean() for x in np.unique(stories)]
    return 1 - np.var(errors) / np.var(np.concatenate(centred))


@click.command(help=__doc__)
@click.argument("model", metavar="DIR")
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--stories", type=click.IntRange(2, 10), default=10, help="Use the first so many.")
def main(model: str, folder: Path, stories: int) -> None:
    with (folder / "processed_wordinfo.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    table = {(int(row["item"]), int(row["zone"])): row for row in rows}
    counts = Counter(row["word"].lower().strip(".,'") for row in rows)
    bits = surprisal_by_zone(model, folder, stories)

    def terms(zone: tuple[int, int]) -> list[float]:
        word = table[zone]["word"]
        return [bits[zone], len(word), np.log(counts[word.lower().strip(".,'")])]

    known = table.keys() & bits.keys()
    zones = sorted((story, n) for story, n in known if (story, n - 1) in known)
    predictors = np.array([[*terms((story, n)), *terms((story, n - 1)), 1] for story, n in zones])
    times = np.array([float(table[zone]["meanItemRT"]) for zone in zones])
    story_of = np.array([story for story, _ in zones])
    weights = np.linalg.lstsq(predictors, times)[0]
    click.echo(f"{len(zones):,} words")
    click.echo(f"ms a bit: {weights[0]:.2f} for the word, {weights[3]:.2f} for the word before")
    for name, columns in [("without", [1, 2, 4, 5, 6]), ("with", range(7))]:
        fit = held_out_r_squared(predictors[:, list(columns)], times, story_of)
        click.echo(f"held-out R² {name} surprisal: {fit:.3f}")


if __name__ == "__main__":
    main()
