"""The objects that have an agent's actions as methods. A generated module's classes add only their types."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from copy import copy
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self, TypeVar

from .._types import SendOptions
from .caller import Caller
from .catalog import TAB
from .results import AnyResult

T = TypeVar("T")


class Loop(Protocol):
    """The blocking client's."""

    def run(self, function: Callable[[], Awaitable[T]]) -> T: ...

    def holding(self, context: AbstractAsyncContextManager[T]) -> AbstractContextManager[T]: ...


class _Face:
    _tab_type: ClassVar[Any]
    _caller: Caller

    def using(self, options: SendOptions) -> Self:
        """The same, with ``options`` laid over those that its commands have."""
        other = copy(self)
        other._caller = self._caller.using(options)
        return other

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._caller.method_names()]

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {self._caller.agent}>"

    def _invoke(self, action: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        raise NotImplementedError

    def _method(self, name: str) -> Callable[..., Any]:
        if name.startswith("_"):
            raise AttributeError(name)
        return lambda *args, **kwargs: self._invoke(name, args, kwargs)

    if not TYPE_CHECKING:  # So that a type checker knows only the actions that a subclass declares.
        __getattr__ = _method


class _OnTab(_Face):
    def __init_subclass__(cls) -> None:
        cls._tab_type = cls

    @property
    def opened(self) -> AnyResult:
        """The result of ``create_tab``, with the page's ``url``, ``title`` and HTTP ``status``."""
        assert self._caller.opened is not None
        return self._caller.opened

    @property
    def tab_id(self) -> int:
        """The tab's id on its agent."""
        return int(self.opened[TAB])


class AsyncActionsBase(_Face):
    """One agent's actions as methods. Each returns a `Result`, or raises `CommandError` unless it is applied.

    An action or a param that the agent does not have raises `Refused`, before anything is sent.
    """

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    async def call(self, action: str, params: Mapping[str, Any] | None = None) -> AnyResult:
        """Run an action by its own name, such as one that a type checker does not know."""
        return await self._caller.invoke(action, (), params or {})

    def _invoke(self, action: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        return self._caller.invoke(action, args, kwargs)

    @asynccontextmanager
    async def _tab(self, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async with self._caller.open_tab(args, kwargs) as caller:
            yield self._tab_type(caller)

    if not TYPE_CHECKING:  # Its params are those of the agent's create_tab.
        tab = _tab


class AsyncTabBase(AsyncActionsBase, _OnTab):
    """A tab that is held. Its methods are the actions that work on one."""

    async def parse(self, source: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None) -> Any:
        """The data that a parser finds in the page. ``source`` is a definition's file, or ``ID@VERSION``.

        Raises `CommandError` if the parser fails. ``options`` are for its engine.
        """
        return await self._caller.parse(source, options)

    async def screenshot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        full_page: bool = False,
        selector: str | None = None,
    ) -> bytes:
        """A PNG of the viewport, the whole page or one element, which is also saved if there is a ``path``."""
        return await self._caller.screenshot(path, full_page, selector)


class ActionsBase(_Face):
    """`AsyncActionsBase`, without ``await``."""

    def __init__(self, caller: Caller, loop: Loop) -> None:
        self._caller = caller
        self._loop = loop

    def call(self, action: str, params: Mapping[str, Any] | None = None) -> AnyResult:
        """See `AsyncActionsBase.call`."""
        return self._invoke(action, (), params or {})

    def _invoke(self, action: str, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> AnyResult:
        return self._loop.run(lambda: self._caller.invoke(action, args, kwargs))

    @contextmanager
    def _tab(self, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        with self._loop.holding(self._caller.open_tab(args, kwargs)) as caller:
            yield self._tab_type(caller, self._loop)

    if not TYPE_CHECKING:
        tab = _tab


class TabBase(ActionsBase, _OnTab):
    """`AsyncTabBase`, without ``await``."""

    def parse(self, source: str | os.PathLike[str], *, options: Mapping[str, Any] | None = None) -> Any:
        """See `AsyncTabBase.parse`."""
        return self._loop.run(lambda: self._caller.parse(source, options))

    def screenshot(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        full_page: bool = False,
        selector: str | None = None,
    ) -> bytes:
        """See `AsyncTabBase.screenshot`."""
        return self._loop.run(lambda: self._caller.screenshot(path, full_page, selector))
