"""The speller."""

from __future__ import annotations

from pathlib import Path

from metricspace.spell import Speller


def common_spelling() -> None:
    speller = Speller()
    for word in ("recieve", "nessasery", "Rôle"):
        speller.correct(word)
        speller.suggest(word)
    speller.suggest("rithum", max_distance=3)
    speller.check_text("Ths is a tst.")
    speller.correct_text("Ths is a tst, and it is defin itely bigger then that.")


def queries_and_changes() -> None:
    speller = Speller(["the", "love", "where", "is", "größe", "peanut butter"])
    speller.add(["Kubernetes"])
    speller.remove("love")
    speller.train([("rnap", "map")])
    speller.train_context("Where is the peanut butter?")
    speller.save("speller")
    for each in (speller, Speller.load("speller")):
        each.correct_text("Wher is teh peanut buter? GRÖSSE, groesse")
        each.correct_query("whereis th egroesse kubrnetis")
        each.complete("kuebr")


def hunspell_compounds() -> None:
    Path("de.aff").write_text("COMPOUNDFLAG x\n")
    Path("de.dic").write_text("2\nhaus/x\nboot/x\n")
    Speller.from_hunspell("de").correct("hausbot")
