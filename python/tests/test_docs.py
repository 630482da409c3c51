"""The examples of the manual, and the notebook."""

import doctest
import re

import nbclient
import nbformat


def test_the_manual_shows_what_python_prints(root, monkeypatch):
    monkeypatch.chdir(root)
    pages = "".join(page.read_text() for page in sorted(root.glob("docs/*.md")))
    blocks = re.findall(r"```pycon\n(.*?)```", pages, re.DOTALL)
    examples = doctest.DocTestParser().get_doctest("\n".join(blocks), {}, "docs", None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert (failed, tried > 10) == (0, True)


def test_the_notebook_runs(root):
    notebook = nbformat.read(root / "examples/insurance.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=root / "examples", timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = "".join(output.get("data", {}).get("text/html", "") for output in outputs)
    assert all(part in shown for part in ("not orthogonal", "<math", "Std. error"))
