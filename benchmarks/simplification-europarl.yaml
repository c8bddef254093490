# R, A and R+A at equal steps on short Europarl sentences, at a size for a CPU.
# Pass --set data=DIRECTORY.
results: out/simplification-europarl
pairs:
  en-fr:
    corpora: {europarl: europarl/train}
clean: {max_length: 18}
holdout: {share: 0.03, size: 2000}
mix: {size: 40k}
teacher: {preset: transformer-tiny, consistency: null, epochs: 8}
students:
  reference: &student {preset: transformer-tiny-student, data: R, epochs: 8, max_steps: 2500}
  automatic: {<<: *student, data: A}
  combined: {<<: *student, data: R+A}
