"""Full Search needs no axioms: here the distance is neither symmetric nor a metric."""

from __future__ import annotations

import metricspace as ms


def missing_ingredients(pantry: set[str], recipe: set[str]) -> int:
    return len(recipe - pantry)


recipes = {
    "omelet": {"eggs", "butter", "salt"},
    "pancakes": {"eggs", "flour", "milk", "butter"},
    "flatbread": {"flour", "salt", "oil"},
    "risotto": {"rice", "stock", "onion", "butter", "cheese"},
}
names = list(recipes)

# Nothing is declared about a bare function, so `auto` measures every item.
index = ms.Index(recipes.values(), missing_ingredients)
found = index.nearest({"eggs", "butter", "salt", "flour"}, k=3)
for neighbor in found:
    print(f"{names[neighbor.id]}: {neighbor.distance:.0f} missing")
print(f"{index.algorithm.name} made {found.calls} calls")
print(ms.check_metric(missing_ingredients, recipes.values()))
