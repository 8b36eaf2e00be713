"""Time eight fields of each UTF-8 page given, with Imprint and with parsel (`pip install parsel`)."""

import statistics
import sys
import time
from pathlib import Path

import parsel
import trio

from cheetah_imprint_parser import open_plugin
from cheetah_imprint_parser._compile import compile_definition
from cheetah_imprint_parser._extract import extract

ROUNDS, CALLS_PER_ROUND = 20, 30
DEFINITION = {
    "imprint": 1,
    "id": "benchmark",
    "version": "1",
    "fields": {
        "title": "title",
        "heading": "h1",
        "lead": "p",
        "language": {"css": "html", "attr": "lang"},
        "summary": {"css": "meta[name=description]", "attr": "content"},
        "card": {"css": "meta[property='og:title']", "attr": "content"},
        "sections": {"css": "h2", "many": True},
        "links": {"css": "a[href]", "attr": "href", "many": True},
    },
}


def with_parsel(html):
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
        "summary": next(attributes("meta[name=description]", "content"), None),
        "card": next(attributes("meta[property='og:title']", "content"), None),
        "sections": list(texts("h2")),
        "links": list(attributes("a[href]", "href")),
    }


async def measure(engine, path):
    html = path.read_text(encoding="utf-8")
    program, compiled = compile_definition(DEFINITION, {}), await engine.compile(DEFINITION, {})

    async def baseline():
        return with_parsel(html)

    async def in_process():
        return extract(program, html.encode(), None)["data"]

    async def through_worker():
        return (await engine.parse(compiled, html, url=None, timeout_s=30))["data"]

    if await baseline() != await through_worker():
        sys.exit(f"{path}: the two disagree, so their times cannot be compared")
    samples = {baseline: [], in_process: [], through_worker: []}
    for _ in range(ROUNDS):
        for contender, times_ms in samples.items():
            for _ in range(CALLS_PER_ROUND):
                started = time.perf_counter()
                await contender()
                times_ms.append((time.perf_counter() - started) * 1000)
    base, inside, worker = map(statistics.median, samples.values())
    print(
        f"{path}: {path.stat().st_size // 1000} kB, parsel {base:.2f} ms, "
        f"in process {inside:.2f} ms ({base / inside:.1f}x), worker {worker:.2f} ms ({base / worker:.1f}x)"
    )


async def main():
    async with open_plugin() as engine:
        for path in sys.argv[1:]:
            await measure(engine, Path(path))


if __name__ == "__main__":
    trio.run(main)
