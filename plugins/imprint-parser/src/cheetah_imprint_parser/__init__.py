"""Imprint: turn an HTML page into typed JSON by a declarative definition."""

from ._engine import ImprintEngine, cheetah_register_parser_engines, open_plugin

__all__ = ["ImprintEngine", "cheetah_register_parser_engines", "open_plugin"]
