"""What a caller may ask to have captured. Server, SDK and agent all validate with these models."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ._errors import Refused
from ._json import MAX_DEPTH, encode
from ._model import WHOLE, Model

MAX_PARSERS = 8
MAX_OPTIONS_BYTES = 65_536
MAX_OPTIONS_DEPTH = 16
MAX_DEFINITION_BYTES = 262_144
MAX_ALL_DEFINITIONS_BYTES = 524_288
MAX_MS = 2**53 - 1

ParserName = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[A-Za-z0-9._:@-]+$")]


def _measure(value: dict[str, Any] | None, what: str, *, max_bytes: int, max_depth: int = MAX_DEPTH) -> int:
    if value is None:
        return 0
    try:
        size = len(encode(value, max_depth=max_depth))
    except Refused as error:
        raise ValueError(f"{what}: {error}") from None
    if size > max_bytes:
        raise ValueError(f"{what}: {size:,} bytes is over the limit of {max_bytes:,}")
    return size


class ParserRequest(Model):
    """One parser to run over the captured DOM. Without ``definition``, the server's registry supplies it."""

    engine: ParserName = Field(description="Such as `imprint`.")
    parser_id: ParserName = Field(description="The definition's name.")
    version: ParserName = Field(description="The definition's version.")
    output_key: ParserName = Field(description="Where its result goes, under `_capture.parsers`.")
    required: bool = Field(default=False, description="If it fails, so does the command.")
    timeout_ms: Annotated[int, Field(gt=0, le=MAX_MS), WHOLE] | None = Field(
        default=None, description="Default: 3 s."
    )
    options: dict[str, Any] | None = Field(default=None, description="For the engine.")
    definition: dict[str, Any] | None = Field(default=None, description="In place of the registry's.")

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        _measure(self.options, "options", max_bytes=MAX_OPTIONS_BYTES, max_depth=MAX_OPTIONS_DEPTH)
        return self


class Capture(Model):
    """The evidence to take after an action, while its target is still leased."""

    screenshot: bool = Field(default=False, description="A PNG.")
    # These two are left out unless they are used, since an older agent refuses a key that it does not know.
    screenshot_full_page: bool = Field(
        default=False, exclude_if=lambda full: not full, description="The PNG is of the whole page."
    )
    screenshot_selector: Annotated[str, Field(min_length=1, max_length=10_000)] | None = Field(
        default=None, exclude_if=lambda selector: selector is None, description="The PNG is of this element."
    )
    dom_content: bool = Field(default=False, description="The page's HTML.")
    settle_strategy: Literal["none", "fixed_delay", "wait_complete"] = Field(
        default="none", description="How to wait first."
    )
    settle_delay_ms: Annotated[int, Field(ge=0, le=MAX_MS), WHOLE] | None = Field(
        default=None, description="For how long. Default: 5 s."
    )
    on_failure: bool = Field(default=False, description="Also after an action that failed.")
    parsers: Annotated[list[ParserRequest], Field(max_length=MAX_PARSERS)] = Field(
        default=[], description="To run over the DOM."
    )
    accept_status: list[Annotated[int, Field(ge=400, le=599), WHOLE]] = Field(
        default=[],
        max_length=200,
        exclude_if=lambda statuses: not statuses,
        description="HTTP error statuses whose pages are parsed all the same.",
    )

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.screenshot_full_page and self.screenshot_selector:
            raise ValueError("give screenshot_full_page or screenshot_selector, not both")
        keys = [parser.output_key for parser in self.parsers]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(f"output_key {repeated[0]!r} is used by more than one parser")
        total = sum(
            _measure(
                parser.definition, f"definition of {parser.output_key!r}", max_bytes=MAX_DEFINITION_BYTES
            )
            for parser in self.parsers
        )
        if total > MAX_ALL_DEFINITIONS_BYTES:
            raise ValueError(
                f"inline definitions total {total:,} bytes; the limit is {MAX_ALL_DEFINITIONS_BYTES:,}"
            )
        return self

    @property
    def wants_screenshot(self) -> bool:
        """Saying what a screenshot is to show asks for one."""
        return self.screenshot or self.screenshot_full_page or self.screenshot_selector is not None

    def with_parser(
        self,
        engine: str,
        parser_id: str,
        version: str,
        *,
        output_key: str | None = None,
        required: bool = True,
        timeout_ms: int | None = None,
        options: dict[str, Any] | None = None,
        definition: dict[str, Any] | None = None,
    ) -> Self:
        """A copy with one more parser. Unlike in hand-written JSON, it is required unless told otherwise."""
        parser = ParserRequest(
            engine=engine,
            parser_id=parser_id,
            version=version,
            output_key=parser_id if output_key is None else output_key,
            required=required,
            timeout_ms=timeout_ms,
            options=options,
            definition=definition,
        )
        return self.model_validate({**dict(self), "parsers": [*self.parsers, parser]})

    def with_imprint_parser(self, parser_id: str, version: str, **request: Any) -> Self:
        """`with_parser` for the ``imprint`` engine."""
        return self.with_parser("imprint", parser_id, version, **request)
