"""Reading a candidate: text, attributes, HTML, whitespace and regexes."""

import pytest

SPACED = "p div li ul ol dl dt dd h1 h2 h3 h4 h5 h6 section article header footer blockquote pre"


@pytest.mark.parametrize("tag", SPACED.split())
def test_block_tags_put_a_space_at_both_edges(value, tag):
    assert value("main", f"<main>a<{tag}>b</{tag}>c</main>") == "a b c"


@pytest.mark.parametrize("tag", ["span", "b", "a", "nav", "figure", "my-widget"])
def test_other_tags_put_nothing(value, tag):
    assert value("main", f"<main>a<{tag}>b</{tag}>c</main>") == "abc"


def test_line_breaks_and_table_parts_are_spaced(value):
    assert value("main", "<main>a<br>b<table><tr><th>c<th>d<tr><td>e<td>f</table>g") == "a b c d e f g"


@pytest.mark.parametrize("tag", ["script", "style", "template", "noscript"])
def test_nested_scripts_and_the_like_give_no_text(value, tag):
    assert value("p", f"<p>a<{tag}>x</{tag}><!-- y -->b</p>") == "ab"


def test_a_script_that_is_itself_the_candidate_gives_its_text(value):
    assert value({"css": "script", "regex": r"id = (\d+)"}, "<script>id = 42</script>") == "42"


def test_whitespace_is_tidied_in_text_and_attributes(value):
    untidy = "\ufeff a\u200bb \u200b\t\n\xa0c\u2003d\u3000\u2028e\x1cf "
    assert value("p", f"<p>{untidy}") == "ab c d e\x1cf"
    assert value({"css": "p", "attr": "title"}, f'<p title="{untidy}">') == "ab c d e\x1cf"


def test_entities_are_decoded_once(value):
    assert value("p", "<p>&amp;lt; &euro;") == "&lt; €"
    assert value({"css": "p", "attr": "title"}, '<p title="&amp;amp;">') == "&amp;"


def test_html_is_the_outer_html_with_its_whitespace(value):
    page = '<p class="x"> a\n\n<b>b</b> </p>'
    assert value({"css": "p", "html": True}, page) == page


@pytest.mark.parametrize(
    ("regex", "expected"),
    [(r"\d+", "12"), (r"(\d+) of (\d+)", "12"), (r"é(.*)of", "12"), (r"(x)?of", None), ("none", None)],
)
def test_a_regex_keeps_its_first_group_or_else_its_match(value, regex, expected):
    assert value({"css": "p", "regex": regex}, "<p>café\n 12 of 30") == expected


def test_a_regex_that_would_backtrack_for_ever_ends(value):
    assert value({"css": "p", "regex": "(a+)+$"}, f"<p>{'a' * 50_000}!") is None


def test_dropped_candidates_give_way_to_the_next(value):
    page = '<a> </a><a title>x</a><a title="no digits">0</a><a title="n 7">y</a>'
    assert value({"css": "a", "many": True}, page) == ["x", "0", "y"]
    assert value({"css": "a", "attr": "title"}, page) == "no digits"
    assert value({"css": "a", "attr": "title", "regex": r"\d"}, page) == "7"
