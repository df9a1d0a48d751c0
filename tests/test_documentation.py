"""The examples and the code in the docs run as a reader would run them, and show true output.

A page shows output in three ways, in each of which ``...`` stands for anything:

- a comment after ``print(...)``, or one that is a Python literal after an expression;
- a ``text`` block, on a page whose Python code must print it;
- a ``console`` block, whose commands run in a folder that holds what the page's Python code wrote,
  and each block that is fenced with a name, as in ``csv title="shops.csv"``.
"""

import ast
import doctest
import importlib
import io
import os
import re
import subprocess
import sys
import sysconfig
import tokenize
from pathlib import Path

import pytest

import metricspace as ms

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("plugins/*/README.md")]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
    for package in (ROOT / "metricspace", *ROOT.glob("plugins/*/metricspace_*/"))
    for path in sorted(package.rglob("*.py"))
    if ">>> " in path.read_text()
]
RUN_AS_MAIN = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"
BEGIN, END = "<shown on line {}>", "</shown>"

PRINTS = {
    "nearest_store": "Nearest: Kreuzberg, 1.3 km\nNearest that is open: Mitte, 2.9 km",
    "custom_metric": "behaved as a metric",
    "non_metric": "omelet: 0 missing\npancakes: 1 missing\nflatbread: 1 missing\nfull made 4 calls",
}


def name_of(path):
    return str(path.relative_to(ROOT))


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


def pattern(shown):
    """Match output as it is shown, whatever the spacing."""
    parts = (r"\s+".join(map(re.escape, part.split())) for part in shown.split("..."))
    return re.compile(".*".join(parts), re.S)


def is_literal(text):
    try:
        ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return False
    return True


def marked(code):
    """Return the code with marks around the output that comments show, and those by line."""
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    shown = {}

    class Marker(ast.NodeTransformer):
        def visit_Expr(self, node):
            comment, source = comments.get(node.end_lineno), ast.unparse(node)
            if comment is None or not (source.startswith("print(") or is_literal(comment)):
                return node
            shown[node.end_lineno] = comment
            show = source if source.startswith("print(") else f"print(repr({source}))"
            return ast.parse(
                f"print({BEGIN.format(node.end_lineno)!r}); {show}; print({END!r})"
            ).body

    return ast.unparse(Marker().visit(ast.parse(code))), shown


def wrong_python_outputs(text, python, folder):
    code, comments = marked("\n".join(blocks(text, "python")))
    if not code:
        return
    script = folder / "page.py"
    script.write_text(code + "\nif __name__ == '__main__':\n    print('finished')\n")
    output = python(RUN_AS_MAIN, script)
    assert output.endswith("finished")
    for line, comment in comments.items():
        printed = output.partition(BEGIN.format(line))[2].partition(END)[0].strip()
        # Words may follow the output, after a comma or a colon.
        is_explained = printed and re.match(re.escape(printed) + "[,:] [a-z]", comment)
        if not is_explained and not pattern(comment).fullmatch(printed):
            yield comment, printed
    for block in blocks(text, "text"):
        if not pattern(block).search(output):
            yield block, output


def wrong_console_outputs(text, folder):
    for name, content in re.findall(r'^```\w+ title="([^"]+)"\n(.*?)^```', text, re.S | re.M):
        (folder / name).write_text(content, encoding="utf-8")
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for block in blocks(text, "console"):
        for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block, re.M):
            done = subprocess.run(
                command,
                shell=True,
                cwd=folder,
                env=os.environ | {"PATH": path},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                timeout=300,
            )
            # A summary on standard error may be shown or left out. Status 1 means "found some".
            forms = done.stdout, done.stdout + done.stderr, done.stderr + done.stdout
            is_shown = any(pattern(shown).fullmatch(form.strip()) for form in forms)
            if not is_shown or (done.returncode and not shown):
                yield f"$ {command}\n{shown}", done.stdout + done.stderr


def wrong_outputs(text, python, folder):
    """Return each output that a page shows wrongly, beside what was printed."""
    return [*wrong_python_outputs(text, python, folder), *wrong_console_outputs(text, folder)]


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
def test_example_runs(example, python):
    output = python(RUN_AS_MAIN, example)
    assert output
    assert PRINTS.get(example.stem, "") in output


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p.read_text(), "(?:python|console)")], ids=name_of
)
def test_a_page_runs_and_shows_true_output(page, python, tmp_path):
    assert wrong_outputs(page.read_text(), python, tmp_path) == []


def test_false_output_is_caught(python, tmp_path):
    page = """
```python
print(1 + 1)  # 2, as expected
print(2 + 2)  # 5
[1] * 2  # [1]
print("a b c")
```
```text
a ... c
```
```text
a c
```
```csv title="numbers.csv"
7
```
```console
$ cat numbers.csv
7
$ cat numbers.csv
8
$ cat missing.csv
```
"""
    wrong = [shown.strip() for shown, _ in wrong_outputs(page, python, tmp_path)]
    assert wrong == ["5", "[1]", "a c", "$ cat numbers.csv\n8", "$ cat missing.csv"]


@pytest.mark.parametrize("name", MODULES_WITH_EXAMPLES)
def test_docstrings_show_true_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    module = importlib.import_module(name)
    results = doctest.testmod(module, extraglobs={"ms": ms}, optionflags=flags, verbose=False)
    assert results.attempted and not results.failed


def test_the_reference_is_current():
    script = [sys.executable, ROOT / "scripts/make_reference.py"]
    made = subprocess.run(script, capture_output=True, encoding="utf-8", check=True).stdout
    hint = "run: python scripts/make_reference.py > docs/reference.md"
    assert made == (ROOT / "docs/reference.md").read_text(encoding="utf-8"), hint


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
