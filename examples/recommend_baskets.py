"""Suggest what to add to a shopping basket, and show which other baskets say so."""

from metricspace.learn import NeighborRecommender

baskets = {
    "Monday": {"pasta", "tomatoes", "basil", "parmesan"},
    "Tuesday": {"pasta", "tomatoes", "garlic"},
    "Wednesday": {"flour", "eggs", "sugar", "butter"},
    "Thursday": {"tomatoes", "basil", "mozzarella"},
    "Friday": {"pasta", "eggs", "parmesan"},
    "Saturday": {"flour", "yeast", "tomatoes", "mozzarella"},
}
model = NeighborRecommender(n_neighbors=4).fit(baskets)

for basket in ({"pasta", "tomatoes"}, {"flour", "sugar"}):
    print("With", " and ".join(sorted(basket)))
    for suggestion in model.recommend(basket, n=3):
        sources = ", ".join(suggestion.neighbors)
        print(f"  {suggestion.item:12} {suggestion.score:.2f}  from {sources}")
