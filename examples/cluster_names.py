"""Group the spellings of each company's name. The companies are made up."""

from metricspace.learn import DBSCAN

names = [
    "Northgale Shipping Ltd",
    "Bluefen Instruments, Inc.",
    "NORTHGALE SHIPPING LTD.",
    "Quillmark Paper Company",
    "Bluefen Instruments Inc",
    "Northgale Shiping Limited",
    "Bluefin Instrument Inc.",
    "Orrery Tools",
    "Quilmark Paper Company",
]

model = DBSCAN(eps=0.25, min_samples=2, metric="normalized_levenshtein")
labels = model.fit_predict([name.casefold() for name in names])

for label in sorted(set(labels)):
    members = [name for name, its_label in zip(names, labels, strict=True) if its_label == label]
    print("alone:  " if label == -1 else f"group {label}:", " | ".join(members))
