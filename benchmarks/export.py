"""Compare a model's test set BLEU in CTranslate2 with its BLEU in `Translator`."""

import argparse
import tempfile
from pathlib import Path

from sacrebleu import corpus_bleu

from nmtflow import Translator
from nmtflow.corpus.read import read_dataset
from nmtflow.evaluation.accuracy import compute_accuracy_metrics
from nmtflow.export.convert import export_model
from nmtflow.export.runtime import ExportedTranslator


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--lines", type=int, help="use only the first LINES test lines")
    arguments = parser.parse_args()
    translator = Translator(arguments.model, device="cpu")
    pairs = list(read_dataset(arguments.test, translator.source, translator.target))[
        : arguments.lines
    ]
    sources, references = zip(*pairs, strict=True)
    translations = {"Translator": translator.translate(sources)}
    with tempfile.TemporaryDirectory() as temporary_directory:
        for quantization in ("int8", "float32"):
            export_model(arguments.model, Path(temporary_directory, quantization), quantization)
            translations[quantization] = ExportedTranslator(
                Path(temporary_directory, quantization)
            ).translate(sources)
    print("system", "bleu", "same lines, %", "numbers right, %", sep="\t")
    for system, hypotheses in translations.items():
        identical_percentage = (
            100 * sum(map(str.__eq__, hypotheses, translations["Translator"])) / len(hypotheses)
        )
        number_accuracy = compute_accuracy_metrics(hypotheses, [references], sources).get(
            "number_accuracy", ""
        )
        print(
            system,
            f"{corpus_bleu(hypotheses, [references]).score:.2f}",
            f"{identical_percentage:.1f}",
            number_accuracy,
            sep="\t",
        )


if __name__ == "__main__":
    main()
