# The input and params functions that need more than one line, or that several rules share.
# The keys of `settings`, and the roles in `by_role` and `numbered`, are part of the cache keys.

from typing import get_args

from nmtflow.config.data import REMOTE_PATH_PATTERN, ReaderConfig
from nmtflow.config.derived_models import FineTuningConfig
from nmtflow.config.model import ModelConfig
from nmtflow.config.text import EntityType
from nmtflow.corpus.locate import detect_corpus_format
from nmtflow.corpus.triples import locate_triples
from nmtflow.evaluation.tokenizers import select_bleu_tokenizer
from nmtflow.pipeline.data_catalog import dump_settings
from nmtflow.pipeline.user_files import locate_dataset
from nmtflow.utils.errors import UserError


include: "inputs/datasets.smk"
include: "inputs/corpora.smk"
include: "inputs/commands.smk"
include: "inputs/prepare.smk"
include: "inputs/models.smk"
include: "inputs/translation.smk"
include: "inputs/post_edit.smk"
include: "inputs/evaluation.smk"
include: "inputs/report.smk"
include: "inputs/publication.smk"
