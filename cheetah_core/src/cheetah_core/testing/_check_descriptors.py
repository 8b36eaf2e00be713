"""The check that an action does what its descriptor tells callers."""

import copy
import inspect
import typing
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from unittest.mock import patch

from pydantic import BaseModel

from .._api.action import Action, schema_validator
from .._api.context import ActionContext
from ..protocol import ActionError
from ._harness import Harness
from ._verdicts import expecting_success, require

# One of each JSON type, and text that a lax model would convert.
_PROBES: tuple[Any, ...] = (None, True, 1, 1.5, "1", "true", [], {})


async def check_descriptors(
    harness: Harness,
    examples: Iterable[tuple[str, Mapping[str, Any]]],
    *,
    target: Mapping[str, Any] | None = None,
) -> None:
    """Run ``(action, params)`` examples in order, and watch each handler. Raises `AssertionError`.

    Every example must fit the advertised schema and be applied. A descriptor has drifted if its handler
    expects other params than it declares, reads an undeclared one, reads a given one in no example, or
    asks ``ctx.files`` to write while ``read_only``; if the agent accepts what the schema forbids; or if
    a payload does not fit the advertised result schema.
    """
    watches: dict[str, _Watch] = {}
    for name, params in examples:
        with expecting_success(f"finding {name}"):
            handler = harness._composition.find(name, next(iter(target or ()), None))
        action, schema = handler.action, handler.descriptor["schema"]
        _check_annotation(action)
        if schema is not None:
            _check_agreement(action, schema, dict(params))
        watch = watches.setdefault(name, _Watch(action))
        watch.given |= params.keys()
        with patch.dict(vars(action), handler=watch.handler()):
            result = await harness.run(name, params, target=target)
        if schema is not None and not schema.get("patternProperties"):
            undeclared = watch.read - schema.get("properties", {}).keys() - watch.given
            require(not undeclared, f"{name} reads {sorted(undeclared)}, which its schema does not declare")
        require(not (action.read_only and watch.written), f"{name} is read_only, but writes {watch.written}")
        require(result.status == "applied", f"{name} {params} ended as {result.status}: {result.error}")
        _check_payload(action, handler.descriptor.get("result_schema"), result.payload)
    require(watches, "give at least one example")
    for name, watch in watches.items():
        ignored = watch.given - watch.read
        require(not ignored, f"{name} advertises {sorted(ignored)}, which its handler never read")


def _check_annotation(action: Action) -> None:
    names = list(inspect.signature(action.handler).parameters)
    if not inspect.isroutine(action.handler) or len(names) < 2:
        return
    expected = typing.get_type_hints(action.handler).get(names[1])
    if isinstance(expected, type) and issubclass(expected, BaseModel):
        require(
            isinstance(action.params, type) and issubclass(action.params, expected),
            f"{action.name}: its handler takes {expected.__name__}, but its descriptor is not made from that",
        )


def _check_payload(action: Action, schema: dict[str, Any] | None, payload: Any) -> None:
    if schema is not None and payload is not None:
        for fault in schema_validator(schema).iter_errors(payload):
            raise AssertionError(
                f"{action.name}: its payload does not fit its result schema: {fault.message}"
            )


def _check_agreement(action: Action, schema: dict[str, Any], example: dict[str, Any]) -> None:
    validator = schema_validator(schema)
    for fault in validator.iter_errors(example):
        raise AssertionError(f"{action.name} {example} does not fit the advertised schema: {fault.message}")
    variants = [{**example, "not_a_param": 1}]
    for key in schema.get("properties", ()):
        variants.append({other: value for other, value in example.items() if other != key})
        variants += [{**example, key: probe} for probe in _PROBES]
    for variant in variants:
        if not validator.is_valid(variant):
            try:
                action.check_params(variant)
            except ActionError:
                continue
            raise AssertionError(f"{action.name} accepts {variant}, which its schema forbids")


class _Watch:
    """What one handler did with its params and with ``ctx.files``."""

    def __init__(self, action: Action) -> None:
        self.given: set[str] = set()
        self.read: set[str] = set()
        self.written: list[str] = []
        self._handler = action.handler

    def handler(self) -> Any:
        def watched(ctx: ActionContext, params: Any) -> Any:
            self._watch_files(ctx)
            spy = _SpyDict(params, self.read) if isinstance(params, dict) else self._spy_on(params)
            return self._handler(ctx, spy)

        async def awaited(ctx: ActionContext, params: Any) -> Any:
            return await watched(ctx, params)

        return awaited if inspect.iscoroutinefunction(self._handler) else watched

    def _watch_files(self, ctx: ActionContext) -> None:
        resolve = ctx.files.resolve

        def noting(path: Any, *, write: bool = False, follow: bool = True) -> str:
            if write:
                self.written.append(str(path))
            return resolve(path, write=write, follow=follow)

        ctx.files = copy.copy(ctx.files)
        vars(ctx.files)["resolve"] = noting

    def _spy_on(self, params: BaseModel) -> BaseModel:
        model, read = type(params), self.read
        keys = {name: field.alias or name for name, field in model.model_fields.items()}

        def __getattribute__(spy: BaseModel, name: str) -> Any:
            if name == "__dict__":  # As model_dump does.
                read.update(keys.values())
            elif name in keys:
                read.add(keys[name])
            return object.__getattribute__(spy, name)

        spy = params.model_copy()
        body = {"__getattribute__": __getattribute__, "__module__": model.__module__}
        object.__setattr__(spy, "__class__", type(model.__name__, (model,), body))
        return spy


class _SpyDict(dict[str, Any]):
    """Notes each key that is looked up. Whoever walks the whole of it has read them all."""

    def __init__(self, params: dict[str, Any], read: set[str]) -> None:
        super().__init__(params)
        self._read = read

    def __getitem__(self, key: str) -> Any:
        self._read.add(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self._read.add(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self._read.add(key)
        return super().get(key, default)

    def pop(self, key: str, *default: Any) -> Any:
        self._read.add(key)
        return super().pop(key, *default)

    def __iter__(self) -> Iterator[str]:
        self._read.update(self.keys())
        return super().__iter__()

    def items(self) -> Any:
        self._read.update(self.keys())
        return super().items()

    def values(self) -> Any:
        self._read.update(self.keys())
        return super().values()
