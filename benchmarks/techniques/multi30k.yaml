# Pruning, and post-editing of a weak system, on all of Multi30k.
pairs:
  en-de:
    corpora: {multi30k: multi30k-train}
    dev: multi30k-dev
    test: {test2016: multi30k-test}
teacher: {preset: transformer-small}
pruned: {pruned: {share: 0.6}}
distill: {beam: 1, shards: 1}
students:
  weak: {preset: transformer-small-student, encoder_layers: 2, width: 128, dropout: 0.05, average: 1, epochs: 2, data: R}
post_editors:
  multi-source: &editor
    {preset: transformer-small-student, encoder_layers: 2, width: 128, dropout: 0.05, average: 1, epochs: 4, learning_rate: 0.004, drafts_by: weak}
  monolingual: {<<: *editor, multi_source: false}
  mlqe: {<<: *editor, drafts_by: null, epochs: 8, train: mlqe-train, dev: mlqe-dev, test: {mlqe: mlqe-test}}
