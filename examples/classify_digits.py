"""Replace scikit-learn's classifier by changing one import, on its handwritten digits."""

from sklearn import neighbors
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from metricspace import learn

images, digits = load_digits(return_X_y=True)
known, unknown, labels, truth = train_test_split(images, digits, random_state=0)

for module in (neighbors, learn):
    model = module.KNeighborsClassifier(3, weights="distance").fit(known, labels)
    print(f"{module.__name__}: {model.score(unknown, truth):.1%} right")

print(f"searched by {model.index_.algorithm.name}, in {model.index_.stats.query_calls:,} calls")
