import json

import pytest

from cheetah_imprint_parser import open_plugin
from cheetah_imprint_parser._compile import compile_definition
from cheetah_imprint_parser._extract import extract


@pytest.fixture
def define():
    def define(fields, **top):
        return {"imprint": 1, "id": "shop.item", "version": "1", "fields": fields, **top}

    return define


@pytest.fixture
def run(define):
    """The result of some fields on a page. The language is tested in this process, without a worker."""

    def run(fields, html, *, url=None, options=None, **top):
        return extract(compile_definition(define(fields, **top), options or {}), html.encode(), url)

    return run


@pytest.fixture
def value(run):
    """What one rule gives on a page."""

    def value(rule, html, **settings):
        result = run({"v": rule}, html, allow_empty=True, **settings)
        assert result["success"], result
        return result["data"]["v"]

    return value


@pytest.fixture
def warnings():
    return lambda result: [(warning["code"], warning["path"]) for warning in result["details"]["warnings"]]


@pytest.fixture
def ld():
    """A JSON-LD script holding a value, or the text given."""

    def ld(content):
        text = content if isinstance(content, str) else json.dumps(content)
        return f'<script type="application/ld+json">{text}</script>'

    return ld


@pytest.fixture
async def engine():
    async with open_plugin() as engine:
        yield engine
