"""A result's page or LaTeX document in; the part of it that a notebook should show out."""

import re
from html import escape
from itertools import pairwise
from xml.etree import ElementTree

# These classes keep MathJax from reading a dollar sign in a name as mathematics.
_IGNORED = "tex2jax_ignore mathjax_ignore"
# Colours and fonts are left to the notebook's theme.
_STYLE = """<style>
.orthoscore table { margin-left: 0; }
.orthoscore .left, .orthoscore .facts th, .orthoscore .facts td { text-align: left; }
.orthoscore .formula { margin: .5em 0 .5em 1.5em; font-size: 1.15em; }
.orthoscore .matrix { display: flex; align-items: center; gap: .4em; }
.orthoscore .badge { margin-left: .5em; font-weight: normal; font-style: italic; }
</style>"""


def plain_html(text: str) -> str:
    """Text that a notebook shows as it is."""
    return f'<pre class="{_IGNORED}">{escape(text)}</pre>'


def fragment(page: str) -> str:
    """The formulas and tables of a page, without its pictures, which can hold rows of the data."""
    body = ElementTree.fromstring(page[page.index("<body>") : page.rindex("</html>")])
    parts, is_model = [], False
    for part in body:
        if part.tag == "h2":
            is_model = part.text == "Model"
        if part.tag != "figure" and not is_model or part.tag == "footer":
            parts.append(part)
    shown = ElementTree.Element("div", {"class": f"orthoscore {_IGNORED}"})
    for part, after in pairwise(parts):
        if part.tag != "h2" or after.tag not in ("h2", "footer"):
            shown.append(part)
    for element in shown.iter():
        # A cell's output stands below the notebook's own headings.
        element.tag = {"h1": "h4", "h2": "h5", "h3": "h6"}.get(element.tag, element.tag)
    return _STYLE + ElementTree.tostring(shown, encoding="unicode", method="html")


def formulas(document: str) -> str:
    """The displayed formulas of a LaTeX document, which MathJax and TeX can both set."""
    found = re.findall(r"^\\hspace\*\{1em\}\$(.*?)\$$", document, re.MULTILINE | re.DOTALL)
    return "\n\n".join(f"$${formula}$$" for formula in found)
