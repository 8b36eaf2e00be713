"""Eight fields of a real page, from its HTML as a string to Python values, with Imprint and with parsel.

Imprint is timed as an agent runs it, with the trip to its warm worker process and back, and also inside the
calling process, as parsel runs. No server takes part. The definition is compiled beforehand, parsel caches its
selectors, and every result must equal the first. The default page comes with Debian's python3 package.
"""

from functools import partial
from pathlib import Path

from cheetah_imprint_parser import open_plugin
from cheetah_imprint_parser._compile import compile_definition
from cheetah_imprint_parser._extract import extract

from ..measure import interleave, timed
from ..peers.common import importable, why_absent
from ..report import Goal, Row

ON_TRIO = True
DEFAULT_PAGE = Path("/usr/share/doc/python3/python-policy.html")
DEFINITION = {
    "imprint": 1,
    "id": "benchmark",
    "version": "1",
    "fields": {
        "title": "title",
        "heading": "h1",
        "lead": "p",
        "language": {"css": "html", "attr": "lang"},
        "viewport": {"css": "meta[name=viewport]", "attr": "content"},
        "style": {"css": "link[rel=stylesheet]", "attr": "href"},
        "sections": {"css": "h2", "many": True},
        "links": {"css": "a[href]", "attr": "href", "many": True},
    },
}


async def with_parsel(html):
    import parsel

    page = parsel.Selector(text=html)

    def tidied(values):
        return (text for value in values if (text := " ".join(value.split())))

    def texts(selector):
        return tidied(node.xpath("string()").get() for node in page.css(selector))

    def attributes(selector, name):
        return tidied(page.css(f"{selector}::attr({name})").getall())

    return {
        "title": next(texts("title"), None),
        "heading": next(texts("h1"), None),
        "lead": next(texts("p"), None),
        "language": next(attributes("html", "lang"), None),
        "viewport": next(attributes("meta[name=viewport]", "content"), None),
        "style": next(attributes("link[rel=stylesheet]", "href"), None),
        "sections": list(texts("h2")),
        "links": list(attributes("a[href]", "href")),
    }


async def run(options, folder):
    path = options.page or DEFAULT_PAGE
    assert path.exists(), f"{path} is missing: sudo apt-get install python3, or give --page"
    html = path.read_text(encoding="utf-8-sig")
    note = why_absent(options, "parsel", {"pip install parsel": importable("parsel")})
    async with open_plugin() as engine:
        program, compiled = compile_definition(DEFINITION, {}), await engine.compile(DEFINITION, {})

        async def through_worker(html):
            return (await engine.parse(compiled, html, url=None, timeout_s=30))["data"]

        async def in_process(html):
            return extract(program, html.encode(), None)["data"]

        expected = await through_worker(html)
        assert expected and any(expected.values()), f"{path} has none of the fields"

        async def trial(parse):
            seconds, data = await timed(parse(html))
            differing = [field for field in expected if data[field] != expected[field]]
            assert not differing, f"{parse.__name__} disagrees about {differing}, so times cannot be compared"
            return seconds

        worker, inside, theirs = await interleave(
            partial(trial, through_worker),
            partial(trial, in_process),
            None if note else partial(trial, with_parsel),
            rounds=2 if options.quick else 20,
            each=30,
            warm_up=10,
        )
    work = f"Imprint, 8 fields of {path.stat().st_size // 1000} kB"
    yield Row(f"{work}, through the worker", "ms", worker, "parsel", theirs, Goal("faster", 2.5), note)
    yield Row(f"{work}, in process", "ms", inside, "parsel", theirs, Goal("faster", 2.5), note)
