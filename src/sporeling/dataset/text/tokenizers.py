"""From a string to its tokens. With `with_offsets`, two more columns say where each starts and ends in the UTF-8."""

import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.text.strings import NormalizeForm, TextTransform, compiled, fold_case
from sporeling.dataset.text.vocab import Vocab
from sporeling.ir import Array

__all__ = [
    "BasicTokenizer",
    "BertTokenizer",
    "PythonTokenizer",
    "RegexTokenizer",
    "UnicodeCharTokenizer",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
]

Token = tuple[str, int, int]  # with its start and end in bytes

_RESERVED = re.compile(r"(\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\])")
_STANDS_ALONE = re.compile("[!-/:-@\\[-`{-~\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002fa1f]")


class _Tokenizer(TextTransform):
    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = checks.instance(self, "with_offsets", with_offsets, bool)

    def _pieces(self, text: str) -> Iterable[tuple[str, bool]]:
        """All of the text in pieces, each with whether it is a token."""
        raise NotImplementedError

    def _tokens(self, array: Array) -> Iterator[Token]:
        end = 0
        for piece, is_token in self._pieces(self._strings(array, 0).item()):
            start, end = end, end + len(piece.encode())
            if is_token and piece:
                yield piece, start, end

    def _apply(self, array: Array) -> Any:
        tokens, *offsets = zip(*(list(self._tokens(array)) or [("", 0, 0)]), strict=True)
        return (np.array(tokens), *np.array(offsets, np.uint32)) if self.with_offsets else np.array(tokens)


class WhitespaceTokenizer(_Tokenizer):
    def _pieces(self, text: str) -> Iterable[tuple[str, bool]]:
        return zip(re.split(r"(\s+)", text), itertools.cycle((True, False)))


class UnicodeCharTokenizer(_Tokenizer):
    def _pieces(self, text: str) -> Iterable[tuple[str, bool]]:
        return zip(text, itertools.repeat(True))


class RegexTokenizer(_Tokenizer):
    """Split at `delim_pattern`. A delimiter that matches `keep_delim_pattern` is a token too."""

    def __init__(self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False) -> None:
        super().__init__(with_offsets)
        self._delimiter = compiled(self, "delim_pattern", delim_pattern)
        self._kept = compiled(self, "keep_delim_pattern", keep_delim_pattern)

    def _pieces(self, text: str) -> Iterable[tuple[str, bool]]:
        end = 0
        for match in self._delimiter.finditer(text):
            yield text[end : match.start()], True
            yield match[0], bool(self._kept.fullmatch(match[0]))
            end = match.end()
        yield text[end:], True


class BasicTokenizer(_Tokenizer):
    """BERT's words: split at white space, and around punctuation and each Chinese character."""

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self.lower_case = checks.instance(self, "lower_case", lower_case, bool)
        self.keep_whitespace = checks.instance(self, "keep_whitespace", keep_whitespace, bool)
        self.form = checks.choice(self, "normalization_form", normalization_form, list(NormalizeForm))
        self.preserve_unused_token = checks.instance(self, "preserve_unused_token", preserve_unused_token, bool)

    def _normalized(self, text: str) -> str:
        if self.lower_case:
            text = "".join(c for c in NormalizeForm.NFD.apply(fold_case(text)) if unicodedata.category(c) != "Mn")
        else:
            text = self.form.apply(text)
        return "".join(" " if unicodedata.category(letter) in ("Cc", "Cf") else letter for letter in text)

    def _pieces(self, text: str) -> Iterable[tuple[str, bool]]:
        for number, part in enumerate(_RESERVED.split(text) if self.preserve_unused_token else [text]):
            if number % 2:
                yield part, True
                continue
            for kind, letters in itertools.groupby(self._normalized(part), _kind):
                for piece in letters if kind == "alone" else ["".join(letters)]:
                    yield piece, kind != "space" or self.keep_whitespace


def _kind(letter: str) -> str:
    if _STANDS_ALONE.match(letter) or unicodedata.category(letter).startswith("P"):
        return "alone"
    return "space" if letter.isspace() else "word"


class WordpieceTokenizer(_Tokenizer):
    """Split each word into the longest pieces that the vocabulary has."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self._ids = checks.instance(self, "vocab", vocab, Vocab).ids
        self.suffix_indicator = checks.instance(self, "suffix_indicator", suffix_indicator, str)
        self.max_bytes_per_token = checks.integer(self, "max_bytes_per_token", max_bytes_per_token)
        self.unknown_token = checks.instance(self, "unknown_token", unknown_token, str)

    def _words(self, array: Array) -> Iterable[Token]:
        return [(word, 0, len(word.encode())) for word in self._strings(array, 0, 1).ravel().tolist()]

    def _split(self, word: str, start: int) -> list[Token] | None:
        pieces: list[Token] = []
        while word:
            mark = self.suffix_indicator if pieces else ""
            length = next((n for n in range(len(word), 0, -1) if mark + word[:n] in self._ids), 0)
            if not length:
                return None
            pieces.append((mark + word[:length], start, start := start + len(word[:length].encode())))
            word = word[length:]
        return pieces

    def _tokens(self, array: Array) -> Iterator[Token]:
        for word, start, end in self._words(array):
            pieces = self._split(word, start) if end - start <= self.max_bytes_per_token else None
            yield from [(self.unknown_token or word, start, end)] if pieces is None else pieces


class BertTokenizer(WordpieceTokenizer):
    """BasicTokenizer, then WordpieceTokenizer."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets)
        self._basic = BasicTokenizer(lower_case, keep_whitespace, normalization_form, preserve_unused_token)

    def _words(self, array: Array) -> Iterable[Token]:
        return self._basic._tokens(array)


class PythonTokenizer(TextTransform):
    def __init__(self, tokenizer: Callable[[str], Iterable[str]]) -> None:
        self.tokenizer = checks.function(self, "tokenizer", tokenizer)

    @property
    def is_builtin(self) -> bool:
        return False

    def _apply(self, array: Array) -> Array:
        return np.array([list(self.tokenizer(text)) for text in self._strings(array).ravel().tolist()], str).reshape(
            *array.shape, -1
        )
