"""The dashboard: pages rendered on the server. It is imported when the first one is asked for."""

from .render import refusal
from .routes import app
from .sign_in import identify

__all__ = ["app", "identify", "refusal"]
