"""Translation models and their storage.

Tensor shapes use B for sentences, K for hypotheses per sentence, S for source length, T for target
length, D for model width, H for attention heads and V for target vocabulary size.
"""
