# Section 5.2 of Crego et al. (2016): of 35 translations, the closest to the reference is kept.
results: ../../results/distillation
pairs:
  en-fr:
    corpora:
      europarl: opus:Europarl/v8
      news: opus:News-Commentary/v16
    evaluate: {newstest2014: "sacrebleu:wmt14/full"}
mix: {size: 1M}
teacher: {preset: lstm-paper}
distill: {n_best: 35, shards: 16}
students:
  student: {preset: lstm-paper-student}
  same-size: {preset: lstm-paper}
