"""Results as tables."""

import metricspace as ms

INDEX = ms.Index(["<b>cat</b>", "cart", "dog"], "levenshtein")


def test_a_batch_becomes_a_frame():
    frame = INDEX.nearest_batch(["carts", "zzzzzzzz", "dot"], 2, max_distance=3).to_frame()
    assert frame.to_dict("list") == {
        "query": [0, 2, 2],
        "rank": [1, 1, 2],
        "id": [1, 2, 1],
        "distance": [1, 1, 3],
    }
    assert list(INDEX.nearest_batch([]).to_frame()) == ["query", "rank", "id", "distance"]


def test_a_notebook_shows_a_short_table_in_which_text_stays_text():
    for result, rows in ((INDEX.nearest("cat", 3), 3), (INDEX.nearest_batch(["cat"] * 99, 3), 20)):
        shown = result._repr_html_()
        assert shown.count("<tr>") == rows + 1
        assert "&lt;b&gt;cat" in shown
        assert "<b>" not in shown
