"""Time each feature through each interface, on a small, a medium and a large input.

The input is the English side of news/en-fr, on which nothing was tuned. Command times include
process start-up.
"""

import argparse
import html
import json
import subprocess
import tempfile
from collections import Counter
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path

import polib
from serving import start_server
from timing import NMTFLOW, time_call, time_command

from nmtflow import Translator
from nmtflow.corpus.read import read_dataset
from nmtflow.corpus.stored_corpus import write_pairs
from nmtflow.documents.document import translate_document
from nmtflow.utils.files import write_lines

LINE_COUNTS = (3, 100, 1000)
PAIR_COUNTS = (300, 10_000, 100_000)
XLIFF_TEMPLATE = '<xliff version="1.2"><file source-language="en"><body>{}</body></file></xliff>'


def tag_first_word(line, opening="<b>", closing="</b>"):
    first_word, _, rest = html.escape(line, quote=False).partition(" ")
    return f"{opening}{first_word}{closing} {rest}"


def build_document(document_format, lines):
    if document_format == "html":
        return "".join(f"<p>{tag_first_word(line)}</p>\n" for line in lines)
    if document_format == "po":
        return "".join(f'msgid "{polib.escape(line)}"\nmsgstr ""\n\n' for line in lines)
    sources = (tag_first_word(line, '<g id="1">', "</g>") for line in lines)
    unit_template = '<trans-unit id="{}"><source>{}</source></trans-unit>\n'
    return XLIFF_TEMPLATE.format(
        "".join(unit_template.format(*numbered_source) for numbered_source in enumerate(sources))
    )


def time_translation_features(model, address, lines, work_directory):
    """Yield (feature, command seconds, Python API seconds, server seconds).

    The server receives one request per 500 lines.
    """
    translator, word_counts = Translator(model), Counter(" ".join(lines).lower().split())
    terms = {word: word.upper() for word in islice(filter(str.isalpha, word_counts), 0, 2000, 10)}
    write_pairs(work_directory / "terms.tsv", [("en", translator.target), *terms.items()])
    write_lines(work_directory / "in.txt", lines)
    write_lines(work_directory / "tags.txt", tagged_lines := list(map(tag_first_word, lines)))
    translator.translate(["Ready"] * 200)

    def time_translate_command(*options, file_name="in.txt"):
        return time_cli("translate", model, *options, "-i", work_directory / file_name)

    def send_requests(texts=lines, **options):
        connection = HTTPConnection(address)
        for offset in range(0, len(texts), 500):
            query = {"q": texts[offset : offset + 500], "source": "en", "target": translator.target}
            connection.request("POST", "/translate", json.dumps(query | options).encode())
            assert "translatedText" in json.load(connection.getresponse())

    def time_api_and_server(call_api, **options):
        return time_call(call_api)[0], time_call(send_requests, **options)[0]

    yield (
        "text",
        time_translate_command(),
        *time_api_and_server(lambda: translator.translate(lines)),
    )
    yield (
        "tags",
        time_translate_command(file_name="tags.txt"),
        *time_api_and_server(lambda: translator.translate(tagged_lines), texts=tagged_lines),
    )
    yield (
        "terms",
        time_translate_command("--dictionary", work_directory / "terms.tsv"),
        *time_api_and_server(lambda: translator.translate(lines, terms=terms), terms=terms),
    )
    yield (
        "politeness",
        time_translate_command("--politeness", "informal"),
        *time_api_and_server(
            lambda: translator.translate(lines, politeness="informal"), politeness="informal"
        ),
    )
    yield (
        "3-best, aligned",
        time_translate_command("--json", "--n-best", "3"),
        *time_api_and_server(
            lambda: list(translator.hypotheses(lines, 3, alignment=True)),
            alternatives=2,
            alignment=True,
        ),
    )
    for document_format in ("html", "xliff", "po"):
        (path := work_directory / f"in.{document_format}").write_text(
            build_document(document_format, lines)
        )
        document_arguments = (
            path,
            "",
            document_format,
            translator.translate,
            ("en", translator.target),
        )
        document_lines = build_document(document_format, lines).splitlines()
        server_seconds = (
            time_call(send_requests, document_lines, format=document_format)[0]
            if document_format == "html"
            else None
        )
        yield (
            document_format,
            time_translate_command(file_name=path.name),
            time_call(translate_document, *document_arguments)[0],
            server_seconds,
        )


def time_corpus_commands(pairs, work_directory):
    """Yield (command name, seconds) for the commands that need no model."""
    paths = work_directory / "text.en", work_directory / "text.fr"
    for side, path in enumerate(paths):
        write_lines(path, (pair[side] for pair in pairs))
    write_lines(
        work_directory / "short.fr", (target.rpartition(" ")[0] for _, target in pairs[::10])
    )
    write_lines(work_directory / "reference.fr", (target for _, target in pairs[::10]))
    yield "corpus", time_cli("corpus", work_directory / "text", "--pair", "en-fr")
    yield (
        "corpus --clean",
        time_cli("corpus", work_directory / "text", "--pair", "en-fr", "--clean"),
    )
    with paths[1].open() as text_file, (work_directory / "tokens").open("w") as token_file:
        yield (
            "tokenize",
            time_cli("tokenize", "--lang", "fr", "--case", stdin=text_file, stdout=token_file),
        )
    with (work_directory / "tokens").open() as token_file:
        yield "detokenize", time_cli("detokenize", stdin=token_file)
    yield "align", time_cli("align", *paths, "--pair", "en-fr")
    yield (
        "score, a tenth",
        time_cli(
            "score", work_directory / "short.fr", work_directory / "reference.fr", "--lang", "fr"
        ),
    )


def time_cli(*arguments, **streams):
    """Run the nmtflow command line with `arguments` and return the elapsed seconds."""
    return time_command(*NMTFLOW, *arguments, **{"stdout": subprocess.DEVNULL} | streams)[0]


def print_rows(size, rows):
    for name, *durations in rows:
        print(
            name,
            size,
            *(f"{seconds:.2f}" if seconds else "" for seconds in durations),
            sep="\t",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model with English source and politeness control")
    parser.add_argument("--data", type=Path, required=True, help="see docs/performance.md")
    parser.add_argument("--lines", type=int, nargs="*", default=LINE_COUNTS)
    parser.add_argument("--pairs", type=int, nargs="*", default=PAIR_COUNTS)
    arguments = parser.parse_args()
    print("feature", "size", "command", "python", "server", sep="\t")
    with tempfile.TemporaryDirectory() as work_directory, start_server(arguments.model) as address:
        news_sources = (
            source for source, _ in read_dataset(arguments.data / "news/en-fr/train", "en", "fr")
        )
        for size in arguments.lines:
            print_rows(
                size,
                time_translation_features(
                    arguments.model, address, list(islice(news_sources, size)), Path(work_directory)
                ),
            )
        # Take pairs from the end of the corpus, which the other benchmarks do not use.
        europarl_pairs = list(read_dataset(arguments.data / "europarl/train", "en", "fr"))
        for size in arguments.pairs:
            print_rows(size, time_corpus_commands(europarl_pairs[-size:], Path(work_directory)))


if __name__ == "__main__":
    main()
