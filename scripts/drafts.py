from collections.abc import Iterator
from itertools import compress

import numpy as np

from nmtflow.corpus.annotations import without_features
from nmtflow.corpus.dedup import held_out_keys, overlapping
from nmtflow.corpus.stored import Pair, StoredCorpus, read_pairs, write_pairs
from nmtflow.corpus.triples import Triple, read_triples
from nmtflow.editing import joined
from nmtflow.errors import UserError
from nmtflow.files import read_lines, write_lines
from nmtflow.jobs.task import Task
from nmtflow.parallel import blocks


def main(task: Task) -> None:
    def examples() -> Iterator[Pair]:
        multi_source = task.settings["multi_source"]
        return ((joined(*one[:2], multi_source), one.reference) for one in triples(task))

    if not task.settings.get("training"):
        write_pairs(task.out / "joined.tsv", examples())
        write_pairs(task.out / "pairs.tsv", (one[::2] for one in triples(task)))
        write_lines(task.out / "drafts.txt", (one.draft for one in triples(task)))
        return
    if "corpus" in task.inputs:
        repeats = StoredCorpus(task.inputs["corpus"]).repeats()
    else:
        sets = task.numbered("held out")
        held_out = held_out_keys(pair for path in sets for pair in read_pairs(path))
        keys = [held_out_keys(one[::2] for one in part) for part in blocks(triples(task), 10_000)]
        repeats = (~overlapping(np.concatenate(keys), held_out)).astype(np.int32)
        task.report(f"kept {repeats.sum():,} of {len(repeats):,} lines; the rest is in dev or test")
        if not repeats.any():
            raise UserError(f"{task.inputs['pe']} has no line that is not in dev or test.")
    StoredCorpus(task.out / "corpus").write(compress(examples(), repeats), repeats[repeats > 0])


def triples(task: Task) -> Iterator[Triple]:
    """From the user's three files, or from pairs and a model's translation of them."""
    inputs = task.inputs
    if "pe" in inputs:
        return read_triples(inputs, *task.languages)
    if "corpus" in inputs:
        pairs = StoredCorpus(inputs["corpus"]).pairs()
        drafts: Iterator[str] = (draft for _, draft in StoredCorpus(inputs["drafted"]).pairs())
    else:
        pairs, drafts = read_pairs(inputs["pairs"]), read_lines(inputs["drafts"])
    both = zip(pairs, drafts, strict=True)
    return (Triple(*map(without_features, (pair[0], draft, pair[1]))) for pair, draft in both)
