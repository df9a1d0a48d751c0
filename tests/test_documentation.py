"""The examples and the code in the docs run as a reader would run them."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("plugins/*/README.md")]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
RUN_AS_MAIN = "import runpy, sys; runpy.run_path(sys.argv.pop(), run_name='__main__')"

PRINTS = {
    "nearest_store": "Nearest: Kreuzberg, 1.3 km\nNearest that is open: Mitte, 2.9 km",
    "custom_metric": "behaved as a metric",
    "non_metric": "omelet: 0 missing\npancakes: 1 missing\nflatbread: 1 missing\nfull made 4 calls",
}


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


def name_of(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("example", EXAMPLES, ids=name_of)
def test_example_runs(example, python):
    output = python(RUN_AS_MAIN, example)
    assert output
    assert PRINTS.get(example.stem, "") in output


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=name_of)
def test_code_in_page_runs(page, python, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(code_of(page) + "\nif __name__ == '__main__':\n    print('finished')\n")
    assert python(RUN_AS_MAIN, script).endswith("finished")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
