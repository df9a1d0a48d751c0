"""Code and markup never change. In each sample, "wierd" is prose and "recieve" is not."""

import ast

import pytest

import metricspace as ms

MARKDOWN = """---
title: recieve
---
# A wierd title

It is `a recieve b` or ``a ` recieve``, and [wierd](recieve "a recieve b") [it is][recieve].
A wierd <b class="a recieve b">wierd</b> <code>a recieve b</code> {{ a recieve b }} $a recieve b$.
Also see [recieve] and <!-- a recieve b --> this.

```c
typedef unsigned int uint;
a recieve b
```

- A wierd list

  ~~~
  a recieve b
  ~~~

> A wierd quote

    pip install recieve

[recieve]: recieve
"""
PYTHON = '''#!/usr/bin/env python
import os
# pylint: disable = recieve
# This is a wierd comment about recieve and so on.
def show(recieve):
    statres = os.stat(".")  # It is wierd.
    text = """
    # We recieve it.
    """
    return statres, "we recieve it", recieve
'''
SAMPLES = [
    (None, MARKDOWN),
    ("markdown", MARKDOWN),
    (None, PYTHON),
    ("python", PYTHON),
    (None, 'import os\nstatres = os.stat(".")\nprint(statres)\ntext = """\nWe recieve it.\n"""\n'),
    (None, "It is wierd:\nlet recieve = 1\nand that is wierd too."),
    (None, "\tIt is wierd to\nindent it.\n\n    It is wierd here too.\n"),
    (
        "c",
        "#include <recieve.h>\n/* It is wierd. */\n"
        'char *s = "// we recieve it";\n// int recieve = 2;\n',
    ),
    ("go", "//go:build recieve\n\n// It is wierd.\npackage main\n"),
    ("bash", "# It is wierd.\ngrep recieve file\ncat <<END\n# we recieve it\nEND\n"),
    ("yaml", "# It is wierd.\nname: we recieve it\nrun: |\n  # we recieve it\n"),
    ("json", '{"name": "we recieve it"}'),
    (
        "html",
        '<p title="a recieve b">It is wierd.</p><pre>a recieve b</pre>'
        "<script>a = recieve \n</script>",
    ),
    (
        None,
        "<!DOCTYPE html>\n<html>\n    <p>\n        it is wierd\n    </p><i>un</i>recieve </html>",
    ),
    (
        "rst",
        "It is wierd::\n\n  a recieve b\n\n.. code:: sh\n\n   a recieve b\n\n"
        "A wierd ``a recieve b``.\n",
    ),
    (
        "tex",
        "\\section{A wierd title} It is wierd \\label{a recieve b} $a recieve b$.\n"
        "\\begin{verbatim}\na recieve b\n\\end{verbatim}\n",
    ),
]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(("syntax", "text"), SAMPLES, ids=range(len(SAMPLES)))
def test_only_prose_is_read(english, syntax, text, line_end):
    text = text.replace("\n", line_end)
    assert english.correct_text(text, syntax=syntax) == text.replace("wierd", "weird")
    findings = english.check_text(text, syntax=syntax)
    assert [text[each.start : each.end] for each in findings] == ["wierd"] * text.count("wierd")


def test_a_docstring_is_reported_but_a_program_does_not_change(english):
    program = 'def main():\n    """It is wierd."""\n    # It is wierd.\n'
    corrected = english.correct_text(program, syntax="python")
    assert corrected != program
    assert ast.dump(ast.parse(corrected)) == ast.dump(ast.parse(program))
    assert [each.line for each in english.check_text(program, syntax="python")] == [2, 3]


def test_the_syntax_can_be_none_at_all_but_not_unknown(english):
    assert english.correct_text("```\nIt is wierd.", syntax="text") == "```\nIt is weird."
    with pytest.raises(ms.InvalidValueError, match="unknown syntax 'pyhton'"):
        english.check_text("", syntax="pyhton")
