"""Correct words and text, then teach the speller a word and a scanner's mistakes."""

import tempfile
from pathlib import Path

from metricspace.spell import Speller

speller = Speller()

for wrong in ("speling", "nessasery", "fone", "ofthe", "xqzjkw"):
    print(f"{wrong:10} {[suggestion.word for suggestion in speller.suggest(wrong, k=3)]}")

text = "Teh colour is definately wierd,\nsaid Kaylen (see https://example.org/teh)."
print(speller.correct_text(text))
for finding in speller.check_text(text):
    print(f"line {finding.line}, column {finding.column}: {finding.word}")

# A scanner reads "m" as "rn", which no typist does.
print("before training:", speller.correct("sarne"))
speller.train([("rnap", "map"), ("narne", "name"), ("srnall", "small"), ("horne", "home")])
print("after training:", speller.correct("sarne"))

speller.add("Kubernetes")
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "scans.speller")
    speller.save(path)
    print(Speller.load(path).correct_text("Run it on kubernets next tirne."))
