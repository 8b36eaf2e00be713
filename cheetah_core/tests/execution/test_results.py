"""A handler's return type: what its descriptor says, and what becomes of a result that does not fit."""

import datetime

import jsonschema
import pytest
from pydantic import BaseModel, ConfigDict, Field, RootModel, field_validator

from cheetah_core import ActionError, Model, NoParams, NoResult, Omittable, Secret, action
from cheetah_core.protocol import MASK, mask_result
from cheetah_core.testing import check_descriptors, open_harness


class Part(Model):
    size: int


class Report(Model):
    name: str = Field(description="Its name.")
    owner: str | None = None
    note: Omittable[str] = Field(None, description="If there is one.")
    part: Omittable[Part] = None
    days: tuple[datetime.date, ...] = ()


def returning(annotation, make, **options):
    async def act(ctx, params: NoParams) -> annotation:
        return make(ctx)

    return action(summary="Act.", **options)(act)


async def outcome(annotation, make, **options):
    async with open_harness(actions=[returning(annotation, make, **options)]) as harness:
        return await harness.run("act")


async def test_the_schema_says_what_is_sent():
    schema = returning(Report, None).describe()["result_schema"]
    assert schema["required"] == ["name", "owner", "days"]
    assert schema["properties"]["note"] == {"type": "string", "description": "If there is one."}
    result = await outcome(Report, lambda ctx: Report(name="a"))
    assert result.payload == {"name": "a", "owner": None, "days": []}
    jsonschema.validate({**result.payload, "_capture": {}}, schema)


async def test_the_schema_has_an_alias_only_where_the_payload_does():
    class Inner(Model):
        model_config = ConfigDict(serialize_by_alias=True)
        source: str = Field(alias="from")

    class Outer(BaseModel):
        inner: Inner = Field(alias="Inner")

    result = await outcome(Outer, lambda ctx: Outer(Inner={"from": "a"}))
    assert result.payload == {"inner": {"from": "a"}}
    jsonschema.validate(result.payload, returning(Outer, None).describe()["result_schema"])


@pytest.mark.parametrize("annotation", [dict, dict[str, int], None, BaseModel, Report | dict])
async def test_any_other_annotation_declares_nothing(annotation):
    assert "result_schema" not in returning(annotation, None).describe()
    assert (await outcome(annotation, lambda ctx: {"any": 1})).payload == {"any": 1}


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Report, {"name": "a", "part": {"size": 1}, "days": ["2020-01-02"]}),
        (Report | Part, {"size": 1}),
        (Report | None, None),
        (NoResult, None),
    ],
)
async def test_what_fits_is_sent_as_it_is(annotation, value):
    result = await outcome(annotation, lambda ctx: value)
    assert (result.status, result.payload) == ("applied", value)


async def test_an_instance_is_not_validated_again():
    seen = []

    class Counted(Model):
        size: int
        _note = field_validator("size")(lambda size: seen.append(size) or size)

    assert (await outcome(Counted, lambda ctx: Counted(size=7))).payload == {"size": 7}
    assert seen == [7]


@pytest.mark.parametrize(
    ("make", "field", "kept"),
    [
        (lambda ctx: {"name": 3, "owner": "b"}, "name", {"name": 3, "owner": "b"}),
        (lambda ctx: {"name": "a", "nmae": 1}, "nmae", {"name": "a", "nmae": 1}),
        (lambda ctx: {"name": "a", "part": {}}, "part.size", {"name": "a", "part": {}}),
        (lambda ctx: {"name": {1}}, "name", {"name": [1]}),
        (lambda ctx: Report(name=b"\xff", owner=float("nan")), "name", {"name": "_w==", "owner": "NaN"}),
        (lambda ctx: None, "name", None),
        (lambda ctx: Part(size=1), "name", {"size": 1}),
        (lambda ctx: Report(name=3, part=Part(size=1)), "name", {"name": 3, "part": {"size": 1}}),
        (lambda ctx: Report(name="a", part=Part(size="1")), "size", None),
    ],
)
async def test_a_misfit_has_run_names_the_field_and_is_kept(make, field, kept):
    result = await outcome(Report, make)
    assert (result.status, result.started, result.code) == ("failed", True, "invalid_result")
    assert "act ran" in result.error.message and field in result.error.message
    assert field in result.error.details["fields"]
    assert result.payload == kept


async def test_another_models_error_is_the_handlers_own():
    assert (await outcome(Part, lambda ctx: Report(name=3))).code == "handler_error"


async def test_a_failure_keeps_a_model_or_any_part_of_one():
    def keep(ctx):
        ctx.keep(Report(name="a"))
        raise ActionError("broke", "it broke")

    def attach(ctx):
        raise ActionError("broke", "it broke", payload={"note": "half"})

    assert (await outcome(Report, keep)).payload == {"name": "a", "owner": None, "days": []}
    result = await outcome(Report, attach)
    assert (result.code, result.payload) == ("broke", {"note": "half"})


async def test_a_result_may_be_declared_by_a_schema():
    schema = {"type": "object", "properties": {"size": {"type": "integer"}}}
    assert returning(dict, None, result=schema).describe()["result_schema"] == schema
    assert (await outcome(dict, lambda ctx: {"size": 1}, result=schema)).status == "applied"
    result = await outcome(dict, lambda ctx: {"size": "1"}, result=schema)
    assert (result.code, result.payload) == ("invalid_result", {"size": "1"})
    assert "size" in result.error.message


async def test_the_kit_finds_an_instance_that_was_made_unchecked():
    async with open_harness(actions=[returning(Part, lambda ctx: Part.model_construct())]) as harness:
        with pytest.raises(AssertionError, match="result schema: 'size' is a required"):
            await check_descriptors(harness, [("act", {})])


def test_a_secret_is_masked_wherever_it_is_and_nothing_else():
    class Login(Model):
        password: Secret[str]
        fallback: "Login | None" = None

    class Account(Model):
        name: str
        token: Secret[str]
        spare: Omittable[Secret[str]] = None
        logins: dict[str, list[Login]]

    def masked(model, payload):
        descriptor = returning(model, None).describe()
        assert descriptor["traits"] == {"secret_result": True}
        return mask_result(payload, descriptor["result_schema"])

    def account(secret):
        login = {"password": secret, "fallback": {"password": secret, "fallback": None}}
        return {
            "name": "n",
            "token": secret,
            "logins": {"a": [login]},
            "tokn": secret,
            "_capture": {"dom": ""},
        }

    assert masked(Account, account("s")) == account(MASK)
    assert masked(Account, {"logins": {"a": ["s"]}}) == {"logins": {"a": [MASK]}}
    assert masked(RootModel[dict[str, Secret[str]]], {"a": "s"}) == {"a": MASK}
    assert masked(RootModel[Secret[dict[str, str]]], {"a": "s"}) == {"a": MASK}
    assert masked(RootModel[dict[str, dict[Secret[str], int]]], {"a": {"s": 1}}) == {"a": MASK}
    assert not returning(Part, None).describe()["traits"]
