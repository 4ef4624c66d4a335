"""Raw English text to the words of the Penn Treebank."""


def tokenize(text: str, ends_sentence: bool = True) -> list[str]:
    """Double quotes become `` and ''. A full stop is split off only at a sentence's end."""
    from nltk.tokenize import NLTKWordTokenizer  # Slow to import.

    if ends_sentence:
        return NLTKWordTokenizer().tokenize(text)
    return NLTKWordTokenizer().tokenize(f"{text} more")[:-1]


def as_typed(words: list[str], text: str) -> list[str]:
    """The `tokenize`d words of a text with its own quotation marks."""
    spellings, position = [], 0
    for word in words:
        start = text.find(word, position)
        quote = text.find('"', position)
        if word in ("``", "''") and (start < 0 or text[position:start].strip()):
            word = '"' if quote >= 0 and not text[position:quote].strip() else "''"
            start = text.find(word, position)
        spellings.append(word)
        position = start + len(word)
    return spellings
