"""Operators, each written once over the primitives. `ops`, `mint`, `nn` and Tensor's methods are spellings of these."""

from sporeling.composites import methods

methods.install()
