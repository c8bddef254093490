# Table 3 of Crego and Senellart (2016), on those of WMT's training corpora that OPUS has.
# The paper's Test-intern is split off the corpora, as is the dev set.
results: ../../results/simplification
pairs:
  en-de:
    corpora: &wmt
      europarl: opus:Europarl/v8
      news: opus:News-Commentary/v16
    evaluate: &newstest {newstest2014: "sacrebleu:wmt14/full"}
  en-fr:
    corpora: *wmt
    evaluate: *newstest
    teacher: {width: 1000}
    students: {shallow: {width: 1000}, student: {width: 1000}, combined: {width: 1000}}
mix: {size: 1M}
teacher: {preset: lstm-paper}
students:
  shallow: {preset: lstm-paper, encoder_layers: 2, decoder_layers: 2, data: R}
  student: {preset: lstm-paper, encoder_layers: 2, decoder_layers: 2, data: A}
  combined: {preset: lstm-paper, data: R+A}
