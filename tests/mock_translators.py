"""Translation functions for the tests of document formats."""

import html
import random
import re

from nmtflow.documents.document import translate_file_content

SYNTAX_FRAGMENTS = [
    *"* ** _ __ ` ``` ~~ $ | # ## > - + = --- === 1. 2) : ! \\ ( ) [ ] [x] [^1] [ref] ](u) ![".split(),
    *"<b> </i> <div> <!-- <0> & &amp; &#35; --> { } {name} {{a}} {#id} {\\an8} \\N ' \" %s $1 $t(a) @:a".split(),
    *["\n", "\n\n", "\r", "\t", "    ", "\0", "\x0b", "00:00:01,000 --> 00:00:02,000", "é", "语", "w"],
]  # fmt: skip


def uppercase_text(lines):
    """Uppercase the text, preserving tags and character references."""
    return [
        re.sub(r"<[^>]*>|&\w+;|(.)", lambda match: match[0].upper() if match[1] else match[0], line)
        for line in lines
    ]


def build_syntax_injector(seed, fragments=SYNTAX_FRAGMENTS):
    """Return a translator that reorders sibling tags, and adds `fragments` around each word."""
    generator = random.Random(seed)

    def generate_noise():
        choices = generator.choices([*fragments, *[" "] * 12], k=generator.randrange(3))
        return html.escape("".join(choices), quote=False)

    def translate_line(line):
        stack = [[]]
        for token in re.findall(r"</?[gx]\d+/?>|\{\d+\}|[^\s<{]+", line):
            if token.startswith("<g"):
                stack.append([token])
            elif token.startswith("</g"):
                opening_tag, *children = stack.pop()
                stack[-1].append(opening_tag + join_shuffled(children) + token)
            else:
                is_code = token[0] in "<{"
                stack[-1].append(token if is_code else f"{generate_noise()}mot{generate_noise()}")
        return join_shuffled(stack[0])

    def join_shuffled(items):
        generator.shuffle(items)
        return generator.choice(["", " ", " "]).join(items)

    return lambda lines: list(map(translate_line, lines))


def translate_text_file(file_name, text, translate=uppercase_text, languages=("en", "de")):
    return translate_file_content(file_name, text.encode(), translate, languages).decode()


def list_segments(file_name, content):
    """Return the translator's input lines for `content`, without the numbers of placeholders."""
    lines = []
    data = content if isinstance(content, bytes) else content.encode()
    translate_file_content(
        file_name, data, lambda batch: lines.extend(batch) or batch, ("en", "de")
    )
    return [re.sub(r"(?<=[<{/])([gx]?)\d+(?=[>}/])", r"\1", line) for line in lines]
