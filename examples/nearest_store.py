"""Find the stores nearest to a customer, by distance along the Earth's surface."""

from __future__ import annotations

import metricspace as ms

stores = [
    {"name": "Mitte", "place": (52.5200, 13.4050), "open": True},
    {"name": "Kreuzberg", "place": (52.4986, 13.4030), "open": False},
    {"name": "Charlottenburg", "place": (52.5167, 13.3041), "open": True},
    {"name": "Potsdam", "place": (52.3906, 13.0645), "open": True},
]
customer = {"place": (52.4960, 13.4220)}

# The key picks what is measured; results hold the whole records.
index = ms.Index(stores, "great_circle", key=lambda record: record["place"])

(nearest,) = index.nearest(customer)
print(f"Nearest: {nearest.item['name']}, {nearest.distance:.1f} km")

(nearest_open,) = index.nearest(customer, where=lambda store: store["open"])
print(f"Nearest that is open: {nearest_open.item['name']}, {nearest_open.distance:.1f} km")

print("Within 10 km:", ", ".join(store["name"] for store in index.within(customer, 10).items))
