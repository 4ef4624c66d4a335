"""Word-synchronous beam search beside aistairc/rnng-pytorch's beam_search.py.

PEER is a checkout in which that script runs, and CHECKPOINT a model that it has trained. DIR
should be an RNNG of the same size. Each side's time is for the search alone, as it reports it.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import torch

import samplers
from treebanks import read_sentences

BEAM, WORD_BEAM, FAST_TRACK = 100, 10, 1


def peer_seconds(peer: Path, checkpoint: Path, lines: list[str], batch_size: int) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        text, report = Path(scratch, "text"), Path(scratch, "report")
        text.write_text("".join(f"{line}\n" for line in lines), "utf-8")
        options = {
            "test_file": text,
            "lm_output_file": report,
            "model_file": checkpoint.resolve(),
            "beam_size": BEAM,
            "word_beam_size": WORD_BEAM,
            "shift_size": FAST_TRACK,
            "batch_size": batch_size,
            "device": "cpu",
        }
        arguments = [f"--{name}={value}" for name, value in options.items()]
        command = [sys.executable, "beam_search.py", *arguments]
        subprocess.run(command, cwd=peer, check=True, stdout=subprocess.DEVNULL)
        return float(re.findall(r"Time: (\S+)", report.read_text("utf-8"))[-1])


@click.command(help=__doc__)
@click.argument("peer", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("checkpoint", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("folder", metavar="DIR")
@click.argument("text", metavar="INPUT")
@click.option("--every", default=1, help="Take one sentence in this many.")
@click.option(
    "--batch-size",
    multiple=True,
    type=int,
    default=[1, 10],
    help="The peer's; one round is run for each.",
)
def main(
    peer: Path, checkpoint: Path, folder: str, text: str, every: int, batch_size: list[int]
) -> None:
    lines = [" ".join(sentence.words) for sentence in read_sentences(text)[::every]]
    for size in batch_size:
        theirs = peer_seconds(peer, checkpoint, lines, size)
        ours = samplers.bound(folder, lines, beam=BEAM, word_beam=WORD_BEAM, device="cpu")
        row = {
            "peer_batch_size": size,
            "threads": torch.get_num_threads(),
            "sentences": len(lines),
            "rnnglm_seconds": round(ours.seconds, 1),
            "peer_seconds": round(theirs, 1),
            "ratio": round(theirs / ours.seconds, 1),
        }
        click.echo(json.dumps(row))


if __name__ == "__main__":
    main()
