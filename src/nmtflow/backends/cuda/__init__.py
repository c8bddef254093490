"""Triton kernels and CUDA graphs. With TRITON_INTERPRET=1 the kernels run on a CPU, without graphs.

Shapes: N tokens of a batch, with its sentences concatenated; R hypotheses; S source positions;
D model width; V vocabulary size. Sizes that vary between batches are not specialized, so a model
compiles each kernel once.
"""
