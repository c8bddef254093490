"""CPU inference of the models, in Numba and without torch.

The classes read the weights of `nmtflow.models` by name, and tests check that both compute the same
values. Nothing is padded and no row's result depends on another row, so translations do not depend
on batching.

Shapes: B sentences; N source tokens of a batch, with its sentences concatenated; R hypotheses; S
source positions; D model width. Section numbers refer to Crego et al. (2016).
"""
