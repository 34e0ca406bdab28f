"""The operators of neural networks. The layers of `nn` and `mint.nn` are spellings of these."""
