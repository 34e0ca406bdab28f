"""Vocabularies, tokenizers and other transforms for text."""

from sporeling.dataset.text.strings import *
from sporeling.dataset.text.tokenizers import *
from sporeling.dataset.text.vocab import *
