"""`rnnglm annotate`, `translate` and `bleu`."""

from typing import Any

import click

import rnnglm
from cli.options import ENCODING_HELP, device_option, json_option, print_table, settings_options
from rnnglm.settings import TOKENIZERS, TranslationSettings
from treebanks import ReadOptions

encoding_option = click.option(
    "--encoding",
    "read",
    callback=lambda context, option, name: ReadOptions(encoding=name),
    help=ENCODING_HELP,
)


@click.command()
@click.argument("parser")
@click.argument("text", metavar="INPUT")
@device_option
@encoding_option
def annotate(**options: Any) -> None:
    """A tree for each line of a large text, quickly, as training data for an RNNG.

    PARSER is an RNNG's folder with a crf or benepar proposal, or benepar:NAME. The text may be
    raw, lowercased or tokenized: the leaves are its own words, as spaces part them.
    """
    import samplers

    click.echo("\n".join(str(tree or "") for tree in samplers.annotate(**options)))


@click.command()
@click.argument("model", metavar="DIR")
@click.argument("text", metavar="INPUT")
@click.option("--trees", is_flag=True, help="Print an RNNG's trees, and not only their words.")
@click.option("--attention", metavar="FILE.svg", help="Draw the first 20 lines' attention here.")
@settings_options(TranslationSettings)
@device_option
@encoding_option
def translate(**options: Any) -> None:
    """Translate each line of INPUT, a file or -. A blank line stays blank."""
    result = rnnglm.translate(**options)
    write = result.moses_lines if "n_best" in options else result.lines
    click.echo("\n".join(write(trees=options["trees"])))


@click.command()
@click.argument("reference")
@click.argument("outputs", metavar="OUTPUT...", nargs=-1, required=True)
@click.option("--also", metavar="FILE", multiple=True, help="A further reference; may be repeated.")
@click.option(
    "--tokenize",
    type=click.Choice(TOKENIZERS),
    default="auto",
    help="sacrebleu's tokenizer. By default 13a, or zh or char for text without spaces.",
)
@click.option("--lowercase", is_flag=True, help="Ignore case in BLEU and chrF, as RIBES does.")
@json_option
@encoding_option
def bleu(as_json: bool, **options: Any) -> None:
    """BLEU, chrF, RIBES and length ratio of each OUTPUT, with a paired test against the first."""
    print_table(rnnglm.bleu(**options), as_json)
