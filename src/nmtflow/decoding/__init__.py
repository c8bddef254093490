"""Beam search, its constraints and the engines that compute each step.

Shapes: B sentences; K hypotheses per sentence; R = B * K rows, grouped by sentence; N source tokens
of a batch, with its sentences concatenated; S source positions; V vocabulary size. Section numbers
refer to "SYSTRAN's Pure Neural Machine Translation Systems" (Crego et al., 2016).
"""
