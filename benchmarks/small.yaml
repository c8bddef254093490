# Compares the small-corpus presets on a corpus other than Multi30k. Pass --set data=DIRECTORY.
results: out/small
pairs:
  en-de:
    corpora: {tatoeba: tatoeba/en-de/train}
holdout: {size: 1000, share: 0.06}
teacher: {preset: lstm-tiny}
students:
  small: {preset: transformer-small, data: R}
  tiny: {preset: transformer-tiny, data: R}
