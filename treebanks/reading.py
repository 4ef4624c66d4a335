"""From an input of any kind to trees or sentences."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

from treebanks.brackets import looks_like_brackets, read_brackets
from treebanks.errors import InputError, Origin
from treebanks.files import Document, read_documents, split_words
from treebanks.options import ReadOptions
from treebanks.presets import is_preset, read_preset
from treebanks.sinica import looks_like_sinica, read_sinica
from treebanks.tokenizing import as_typed, tokenize
from treebanks.tree import Sentence, Tree

Input = str | os.PathLike[str] | Iterable[Sentence | str]
"""A file, folder, `.gz`, `-` or preset, or a list of trees, sentences or lines of text."""
Item = TypeVar("Item", bound=Sentence)


def read_trees(source: Input, options: ReadOptions | None = None) -> list[Tree]:
    """Every tree of an input. Any fault raises `InputError`: there is no partial result."""
    return _read(source, options or ReadOptions(), Tree)


def read_sentences(source: Input, options: ReadOptions | None = None) -> list[Sentence]:
    """Every sentence of an input that holds trees or one tokenized sentence per line."""
    return _read(source, options or ReadOptions(), Sentence)


class Line(NamedTuple):
    sentence: Sentence
    typed: tuple[str, ...]
    """Its words as the input spells them."""


def read_lines(source: Input, options: ReadOptions | None, raw: bool) -> list[Line | None]:
    """As `read_sentences`, with None for each blank line of plain text. `raw` text is tokenized."""
    options, lines = options or ReadOptions(), list[Sentence | None]()
    if not isinstance(source, str | os.PathLike):
        for item in source:
            words = split_words(item) if isinstance(item, str) else item.words
            lines.append(Sentence(words) if words else None)
    elif isinstance(source, str) and is_preset(source):
        lines += read_preset(source, options)
    else:
        for document in read_documents(os.fspath(source), options.encoding):
            found = _read_document(document, replace(options, format="text") if raw else options)
            if found and isinstance(found[0], Tree):
                lines += found
            elif document.text:
                by_line = {each.origin.line: each for each in found if each.origin}
                lines += map(by_line.get, range(1, document.text[:-1].count("\n") + 2))
    if not any(lines):
        raise InputError("no sentences found", source if isinstance(source, str) else None)
    return [_line(each, raw) if each else None for each in lines]


def _line(sentence: Sentence, raw: bool) -> Line:
    if not raw:
        return Line(sentence, sentence.words)
    text = " ".join(sentence.words)
    words = tokenize(text) or list(sentence.words)
    return Line(Sentence(tuple(words), origin=sentence.origin), tuple(as_typed(words, text)))


def parse_trees(text: str, options: ReadOptions | None = None) -> list[Tree]:
    """The trees in a string of Penn brackets."""
    return read_brackets(Document("<string>", text), options or ReadOptions())


def _read(source: Input, options: ReadOptions, kind: type[Item]) -> list[Item]:
    found: list[Sentence] = []
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if not isinstance(source, str | os.PathLike):
        found += (Sentence(split_words(s)) if isinstance(s, str) else s for s in source)
    elif isinstance(source, str) and is_preset(source):
        found += read_preset(source, options)
    else:
        for document in read_documents(os.fspath(source), options.encoding):
            found += _read_document(document, options)
    if not found:
        raise InputError(f"no {kind.__name__.lower()}s found", name)
    items = [item for item in found if isinstance(item, kind)]
    if len(items) < len(found):
        stray = next(item for item in found if not isinstance(item, kind))
        raise InputError(
            f"expected a {kind.__name__.lower()}, but found plain text",
            getattr(stray, "origin", None),
        )
    return items


def _read_document(document: Document, options: ReadOptions) -> Sequence[Sentence]:
    if options.format == "sinica" or (
        options.format == "auto" and looks_like_sinica(document.text)
    ):
        return read_sinica(document, options)
    if options.format == "brackets" or (
        options.format == "auto" and looks_like_brackets(document.text)
    ):
        return read_brackets(document, options)
    lines = enumerate(map(split_words, document.text.split("\n")), start=1)
    return [Sentence(words, origin=Origin(document.name, line)) for line, words in lines if words]
