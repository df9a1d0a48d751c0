"""Guess a word's language from its spelling, choosing k by cross-validation."""

from sklearn.model_selection import GridSearchCV

from metricspace.learn import KNeighborsClassifier

WORDS = {
    "English": "nation station thinking walking darkness kindness quickly slowly brightness going",
    "German": "zeitung wohnung freiheit krankheit freundlich herzlich rechnung schönheit endlich",
    "Italian": "nazione stazione lentamente veramente bellezza ragazza canzone finalmente altezza",
}
words = [word for line in WORDS.values() for word in line.split()]
languages = [language for language, line in WORDS.items() for _ in line.split()]

model = KNeighborsClassifier(metric="normalized_levenshtein", tie_break="nearest")
search = GridSearchCV(model, {"n_neighbors": [1, 3, 5]}, cv=3).fit(words, languages)
print(f"{search.best_params_}: {search.best_score_:.0%} right in cross-validation")

queries = ["sadness", "wahrheit", "dolcezza", "ordnung", "talking", "solamente"]
_, nearest = search.best_estimator_.kneighbors(queries, 1)
for query, language, (id,) in zip(queries, search.predict(queries), nearest, strict=True):
    print(f"{query:10} {language:8} (nearest: {words[id]})")
