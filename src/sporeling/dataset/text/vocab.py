"""Tokens and their numbers."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from sporeling.dataset import checks
from sporeling.dataset.base import Dataset, Names
from sporeling.dataset.text.strings import TextTransform, to_str
from sporeling.dataset.values import numpy_type
from sporeling.formats.atomic import StrPath
from sporeling.ir import Array, dtypes

__all__ = ["Lookup", "Vocab"]


class Vocab:
    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        vocab = cls()
        for token, number in checks.instance(vocab, "word_dict", word_dict, dict).items():
            vocab.ids[checks.instance(vocab, "a token", token, str)] = checks.integer(vocab, "an id", number)
            vocab._tokens[number] = token
        return vocab

    @classmethod
    def from_list(
        cls, word_list: Sequence[str], special_tokens: Sequence[str] | None = None, special_first: bool = True
    ) -> Self:
        words, special = checks.instance("Vocab", "word_list", word_list, list), special_tokens or []
        tokens = [*special, *words] if special_first else [*words, *special]
        repeated = [token for token, count in collections.Counter(tokens).items() if count > 1]
        checks.require(not repeated, "Vocab", "the tokens", "distinct", repeated)
        return cls.from_dict({token: number for number, token in enumerate(tokens)})

    @classmethod
    def from_file(
        cls,
        file_path: StrPath,
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """A token on each line, up to `delimiter` if there is one."""
        checks.require(Path(file_path).is_file(), "Vocab", "file_path", "an existing file", str(file_path))
        lines = Path(file_path).read_text("utf-8-sig").rstrip("\n").split("\n")
        lines = lines if vocab_size in (None, -1) else lines[: checks.integer("Vocab", "vocab_size", vocab_size, 1)]
        return cls.from_list(
            [line.split(delimiter)[0] if delimiter else line for line in lines], special_tokens, special_first
        )

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        columns: Names | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """The tokens by falling frequency, and then in sorted order."""
        low, high = freq_range or (None, None)
        least, most = checks.interval("Vocab", "freq_range", (low or 0, np.inf if high is None else high), 0)
        counts: collections.Counter[str] = collections.Counter()
        for row in dataset.create_tuple_iterator(columns, 1, output_numpy=True):
            counts.update(token for column in row for token in to_str(column).ravel().tolist())
        words = [
            word for word, count in counts.items() if least <= count <= most and word not in (special_tokens or ())
        ]
        words.sort(key=lambda word: (-counts[word], word))
        return cls.from_list(
            words[: top_k and checks.integer("Vocab", "top_k", top_k, 1)], special_tokens, special_first
        )

    def vocab(self) -> dict[str, int]:
        return dict(self.ids)

    def tokens_to_ids(self, tokens: str | Iterable[str]) -> Any:
        """An unknown token is -1. One token gives a number, and several give a list."""
        ids = [self.ids.get(token, -1) for token in np.ravel(np.asarray(tokens)).tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: int | Iterable[int]) -> Any:
        """An unknown id is the empty string. One id gives a string, and several give a list."""
        tokens = [self._tokens.get(number, "") for number in np.ravel(np.asarray(ids)).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


class Lookup(TextTransform):
    def __init__(self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = dtypes.int32) -> None:
        self._ids, self.data_type = checks.instance(self, "vocab", vocab, Vocab).ids, numpy_type(data_type)
        if unknown_token is not None and unknown_token not in self._ids:
            raise RuntimeError(f"For 'Lookup', the 'unknown_token' {unknown_token!r} is not in the vocabulary.")
        self._unknown = None if unknown_token is None else self._ids[unknown_token]

    def _apply(self, array: Array) -> Array:
        tokens = self._strings(array).ravel().tolist()
        ids = [self._ids.get(token, self._unknown) for token in tokens]
        if None in ids:
            raise self._refuse("in the vocabulary, unless 'unknown_token' is set", repr(tokens[ids.index(None)]))
        return np.array(ids, self.data_type).reshape(array.shape)
