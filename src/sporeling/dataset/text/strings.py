"""Transforms of strings and of sequences of tokens."""

import enum
import html
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.transforms.base import Transform
from sporeling.dataset.values import numpy_type
from sporeling.ir import Array

__all__ = [
    "AddToken",
    "CaseFold",
    "FilterWikipediaXML",
    "Ngram",
    "NormalizeForm",
    "NormalizeUTF8",
    "RegexReplace",
    "SlidingWindow",
    "ToNumber",
    "Truncate",
    "TruncateSequencePair",
    "to_bytes",
    "to_str",
]


class NormalizeForm(enum.IntEnum):
    NONE, NFC, NFKC, NFD, NFKD = range(5)

    def apply(self, text: str) -> str:
        return unicodedata.normalize(self.name, text) if self else text  # type: ignore[arg-type]


def to_str(array: Array, encoding: str = "utf8") -> Array:
    kind = checks.instance("to_str", "array", array, np.ndarray).dtype.kind
    return np.asarray(np.char.decode(array, encoding)) if kind == "S" else array


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    kind = checks.instance("to_bytes", "array", array, np.ndarray).dtype.kind
    return np.asarray(np.char.encode(array, encoding)) if kind == "U" else array


class TextTransform(Transform):
    def _strings(self, array: Array, *ranks: int) -> Array:
        if (array.size and array.dtype.kind not in "SU") or (ranks and array.ndim not in ranks):
            wanted = f"strings of rank {' or '.join(map(str, ranks))}" if ranks else "strings"
            raise self._refuse(wanted, f"{array.dtype} of shape {array.shape}")
        return to_str(array)


class _Rewrite(TextTransform):
    def _rewrite(self, text: str) -> str:
        raise NotImplementedError

    def _apply(self, array: Array) -> Array:
        return np.array([self._rewrite(text) for text in self._strings(array).ravel().tolist()], str).reshape(
            array.shape
        )


def fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


class CaseFold(_Rewrite):
    def _rewrite(self, text: str) -> str:
        return fold_case(text)


class NormalizeUTF8(_Rewrite):
    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        self.form = checks.choice(self, "normalize_form", normalize_form, list(NormalizeForm))

    def _rewrite(self, text: str) -> str:
        return self.form.apply(text)


class FilterWikipediaXML(_Rewrite):
    """Wikipedia's markup reduced to lower-case words of a to z, as in the text8 corpus."""

    _MARKUP = (
        r"(?s)^.*#redirect.*",
        r"<ref[^<]*</ref>|<[^<>]*>|&\w+;",
        r"\[http:[^] ]*|\|(?:thumb|left|right|\d+px)|\[\[image:[^][]*\|",
        r"\[\[category:|\[\[[a-z-]*:[^]]*\]\]|\[\[[^]|]*\|",
        r"\{\{[^{}]*\}\}|\{[^{}]*\}",
    )

    def _rewrite(self, text: str) -> str:
        text = html.unescape(text).lower()
        for pattern in self._MARKUP:
            text = re.sub(pattern, " ", text)
        return " ".join(re.findall("[a-z]+", re.sub(r"[][]", "", text)))


def compiled(owner: object, name: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(checks.instance(owner, name, pattern, str))
    except re.error as error:
        raise ValueError(f"For '{type(owner).__name__}', '{name}' is no pattern of Python's re: {error}.") from None


class RegexReplace(_Rewrite):
    """In `replace`, $1 is the first group, and a backslash makes the next character literal."""

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self.pattern, self.replace = compiled(self, "pattern", pattern), checks.instance(self, "replace", replace, str)
        self.replace_all = checks.instance(self, "replace_all", replace_all, bool)

    def _replacement(self, match: re.Match[str]) -> str:
        return re.sub(r"\\(.)|\$(\d)", lambda part: part[1] or match[int(part[2])] or "", self.replace)

    def _rewrite(self, text: str) -> str:
        return self.pattern.sub(self._replacement, text, 0 if self.replace_all else 1)


class ToNumber(TextTransform):
    def __init__(self, data_type: Any) -> None:
        self.data_type = numpy_type(data_type)
        if self.data_type.kind not in "iuf":
            raise TypeError(f"For 'ToNumber', 'data_type' must be numeric, but got {data_type}.")

    def _apply(self, array: Array) -> Array:
        parse = float if self.data_type.kind == "f" else int
        try:
            with np.errstate(over="raise"):
                return np.array([parse(text) for text in self._strings(array).flat], self.data_type).reshape(
                    array.shape
                )
        except (ValueError, ArithmeticError) as error:
            raise self._refuse(f"numbers that fit {self.data_type}", f"{array.tolist()!r:.80} ({error})") from None


class AddToken(TextTransform):
    def __init__(self, token: str, begin: bool = True) -> None:
        self.token, self.begin = checks.instance(self, "token", token, str), checks.instance(self, "begin", begin, bool)

    def _apply(self, tokens: Array) -> Array:
        parts = [np.full((*tokens.shape[:-1], 1), self.token), self._strings(tokens, 1, 2)]
        return np.concatenate(parts if self.begin else parts[::-1], -1)


class Truncate(Transform):
    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = checks.integer(self, "max_seq_len", max_seq_len, 1)

    def _apply(self, sequence: Array) -> Array:
        if sequence.ndim not in (1, 2):
            raise self._refuse("of rank 1 or 2", f"the shape {sequence.shape}")
        return sequence[..., : self.max_seq_len]


class TruncateSequencePair(Transform):
    """Shorten the longer of two sequences until they are `max_length` long together."""

    def __init__(self, max_length: int) -> None:
        self.max_length = checks.integer(self, "max_length", max_length)

    def _apply(self, first: Array, second: Array) -> tuple[Array, Array]:
        if (first.ndim, second.ndim) != (1, 1):
            raise self._refuse("two 1-d sequences", f"the shapes {first.shape} and {second.shape}")
        first = first[: max(self.max_length - len(second), (self.max_length + 1) // 2)]
        return first, second[: self.max_length - len(first)]


class SlidingWindow(Transform):
    def __init__(self, width: int, axis: int = 0) -> None:
        self.width = checks.integer(self, "width", width, 1)
        checks.choice(self, "axis", checks.instance(self, "axis", axis, int), [0, -1])

    def _apply(self, sequence: Array) -> Array:
        if sequence.ndim != 1:
            raise self._refuse("1-d", f"the shape {sequence.shape}")
        if len(sequence) < self.width:
            return sequence[:0]
        return np.lib.stride_tricks.sliding_window_view(sequence, self.width).copy()


class Ngram(TextTransform):
    """A pad is (token, count), and at most n - 1 of it are used."""

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        self.sizes = [checks.integer(self, "n", size, 1) for size in (n if isinstance(n, Sequence) else [n])]
        checks.require(self.sizes, self, "n", "at least one size", n)
        self._left, self._right = (
            [token] * checks.integer(self, "pad", count) for token, count in (left_pad, right_pad)
        )
        self.separator = checks.instance(self, "separator", separator, str)

    def _apply(self, tokens: Array) -> Array:
        grams = []
        for size in self.sizes:
            padded = [*self._left[: size - 1], *self._strings(tokens, 1).tolist(), *self._right[: size - 1]]
            grams += [self.separator.join(padded[n : n + size]) for n in range(len(padded) - size + 1)] or [""]
        return np.array(grams)
