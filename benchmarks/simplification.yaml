# Table 3 of Crego and Senellart (2016), scaled to two cores. Pass --set data=DIRECTORY.
results: out/simplification
pairs:
  en-de:
    corpora: {multi30k: multi30k/train}
    dev: multi30k/val
    test: {test2016: multi30k/test_2016_flickr}
    evaluate: {val: multi30k/val}
teacher: &teacher {preset: lstm-tiny}
students:
  shallow: &shallow {<<: *teacher, encoder_layers: 1, decoder_layers: 1, data: R}
  student: {<<: *shallow, data: A}
  combined: {<<: *teacher, data: R+A}
  # Controls: as many steps as R+A without A, and the paper's own depth.
  longer: {<<: *teacher, data: R, epochs: 16}
  deep: {<<: *teacher, encoder_layers: 4, decoder_layers: 4, data: R}
