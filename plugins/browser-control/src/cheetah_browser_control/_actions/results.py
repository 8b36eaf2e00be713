"""The result fields that several actions have."""

from pydantic import Field

from cheetah_core import Model, Omittable


class Dialog(Model):
    type: str = Field(description="alert, confirm, prompt or beforeunload.")
    message: str | None = Field(description="Null if policy does not allow the page.")
    accepted: bool = Field(description="Or else it was dismissed.")


class TabResult(Model):
    """What has happened in a tab since its last command."""

    dialogs: Omittable[list[Dialog]] = Field(None, description="The dialogs that opened, and were answered.")
    opened_tab_ids: Omittable[list[int]] = Field(None, description="The tabs that the page opened.")
    blocked: Omittable[list[str]] = Field(None, description="Why policy stopped each navigation that it did.")


class ElementResult(TabResult):
    """Of an action that takes the first visible match of its CSS."""

    matches: int = Field(1, description="How many elements matched. Left out if just one did.")
