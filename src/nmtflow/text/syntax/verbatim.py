"""Syntax that acts as a word of its sentence, and is copied through a placeholder."""

import re

from nmtflow.text.aligned_text import Span

CODE_SPAN_PATTERN = re.compile(r"(?<!`)(`{1,3})(?!`)(?:[^`\n]|(?<!`)(?!\1(?!`))`++){1,500}?\1(?!`)")
_PRINTF_ARGUMENT = r"(?:\d{1,2}\$|\([\w.]+\)|<\w+>)?"
_PRINTF_OPTIONS = r"[-+#0']{0,3}(?:\d{1,3}|\*)?(?:\.(?:\d{1,3}|\*))?(?:hh?|ll?|[Ljztq]|I64)?"
_FILE_EXTENSIONS = "|".join(
    """txt md rst pdf docx? xlsx? pptx? od[tsp] rtf [ct]sv json ya?ml toml ini cfg conf log xml
    html? s?css [jt]sx? py rb php java cpp rs sh bat exe dll msi dmg apk iso zip rar tar gz
    jpe?g png gif svg tiff? webp mp[34] wav avi mov""".split()
)
_VERBATIM = re.compile(
    rf"""(?x) {CODE_SPAN_PATTERN.pattern}
    | %[A-Z][A-Z_]+% | %% | %\#@\w+@ | %\d*<PRI\w+>          # Windows, Apple and gettext variables
    | %{_PRINTF_ARGUMENT}{_PRINTF_OPTIONS}
      (?: [sd@] (?![a-z]{{2}}|['’]\w\w) | (?<!\d%) [A-Za-z] (?![a-z\d]) )    # printf and strftime
    | (?<!\d)(?<!\d\s) %L?\d\d?\b (?:![a-z]+!)? (?![.,]\d)    # Qt and FormatMessage
    | \{{\{{ [^{{}}\n]* \}}\}} | \{{% [^{{}}\n]* %\}}         # Jinja, Mustache and Liquid
    | [$%\#]? \{{ [\w.\[\]]* (?:,-?\d+)? (?:[:!][^{{}}\n]+)? \}}              # Python, .NET, shell
    | \{{ \s*+ \w++ \s*+ , \s*+ (?:number|date|time|spellout|ordinal|duration) [^{{}}\n]* \}}  # ICU
    | \{{ [ ]*+ (?: [$"-] | [A-Z]++\( | [\w.-]++[ ]++(?=\}}) ) [^{{}}\n]* \}}              # Fluent
    | \$t\([^()\n]{{1,200}}\) | @(?:\.\w+)?:\w++(?:\.\w++)*+    # i18next and Vue I18n references
    | (?<![\w$]) \$ (?: \(\w+\) | [A-Za-z_]\w+\$? )           # make, shell and WebExtensions
    | (?<![\w&]) [@\#] (?=[^\W\d]\w) \w++ (?![.@]\w)          # mentions and hashtags
    | (?<!\w) __[a-z]\w*?__ (?!\w)                           # Python's special names
    | (?<![\w-]) --[a-z]++(?:-[a-z]++)* (?!--)               # command-line options
    | \([_&~][A-Z0-9]\)                                      # a separate keyboard accelerator
    | </?[A-Za-z][^<>\s]{{0,200}}> | <[A-Za-z]+(?:[ ][A-Za-z]+){{1,3}}>       # <Enter>, <file name>
    | \b(?i:ctrl|control|strg|alt|shift|cmd|command|option|meta|win|fn) (?:\+\w++)++     # Ctrl+S
    | \b[A-Z]{{1,3}}&[A-Z]{{1,2}}\b                            # AT&T
    | (?<![^\s(]) :[a-z]\w++ (?!:)                           # Laravel and SQL parameters
    | (?<![^\s("']) (?: [A-Z]:\\ | \\\\ | ~/ | \.{{0,2}}/ (?=[\w.-]++/) ) [\w./\\-]* \w    # a path
    | (?<![\w./-]) \.? (?:[A-Za-z0-9_-]++[./]){{1,12}}
      (?<=\.) (?:{_FILE_EXTENSIONS}) (?![\w/]|\.\w)          # a file name
    | (?<![\w.]) (?:[A-Za-z_][A-Za-z0-9_]*+\.){{0,8}} [A-Za-z_][A-Za-z0-9_]*+ \(\)   # a function
    | (?<![\w.]) [a-z]{{2,}}+ (?:\.[a-z]{{2,}}+){{2,8}} (?![\w/@-])          # os.path.join
    | (?<![\w+]) (?: [CG]\+\+ | [A-G]\# ) (?![\w+\#])         # C++ and C#
    | (?<![^\s(]) \.(?:[a-z]{{3,}}+|[A-Z]{{3,}}+) (?![\w/]|\.\w|[ ]=)     # .gitignore, .NET
    | \[\[ [^\[\]\n]{{1,200}} \]\]                            # a wiki link
    | \[\^\w+\]                                              # a Markdown footnote
    """
)
_may_have_verbatim = re.compile(r"[`%{$@#<_&~^:+/\\]|--|\.[a-zA-Z]|\(\)|\[\[").search


def find_verbatim_spans(text: str) -> list[Span]:
    """Return the spans of format specifiers, variables, code and key names in `text`."""
    return [match.span() for match in _VERBATIM.finditer(text)] if _may_have_verbatim(text) else []
