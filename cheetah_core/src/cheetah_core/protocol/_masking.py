"""Hides secret params and result fields, going only by an action's descriptor so that a server can do it too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._schemas import schema_branches
from ._url_secrets import MASK, is_url_key, mask_urls
from ._variants import variant_for

# A param that is named as a URL holds no code, so there the mask may cover whatever stands before the "@".
_URL_CREDENTIALS = re.compile(r"\A(\s*[A-Za-z][A-Za-z0-9+.-]{0,30}://)[^/?#\s]*@")

_Schema = Mapping[str, Any]


def mask_params(
    params: Mapping[str, Any],
    descriptor: Mapping[str, Any] | None,
    target: Mapping[str, Any] | None = None,
    *,
    outline: bool = False,
    cleared: bool = False,
) -> dict[str, Any]:
    """A copy of ``params`` without the values that are secret or that ``descriptor`` does not declare.

    :param outline: Leave a secret's keys or its size showing, for whoever has to approve it.
    :param cleared: The handler has said that its ``x-secret-if`` params held no secret. Until then they may.
    """
    if descriptor is not None:
        variant = variant_for(descriptor, target)
        masker = _Masker(variant.get("schema") or {}, outline, cleared)
        try:
            return masker.mask_object(params, schema_branches(masker.root, masker.root), closed=True)
        except (AttributeError, KeyError, TypeError, RecursionError):
            pass  # A schema that cannot be followed declares nothing.
    return _Masker({}, outline, cleared).mask_object(params, [], closed=True)


def mask_result(payload: Mapping[str, Any], schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """A copy of ``payload`` without what is secret, or undeclared, as a secret under a misspelt key would be."""
    own = {key: value for key, value in payload.items() if key != "_capture"}
    try:
        branches = schema_branches(schema, schema or {})
        declared = [] if any(map(_is_secret, branches)) else branches
        masker = _Masker(schema or {}, outline=False, cleared=False, is_result=True)
        masked = masker.mask_object(own, declared, closed=True)
    except (AttributeError, KeyError, TypeError, RecursionError):
        masked = dict.fromkeys(own, MASK)
    return {**payload, **masked}


def _is_secret(schema: Mapping[str, Any]) -> bool:
    """Whether a schema marks its value, or that value's keys, as secret."""
    if schema.get("writeOnly") or schema.get("x-private"):
        return True
    names = schema.get("propertyNames")
    return isinstance(names, dict) and _is_secret(names)


@dataclass(slots=True)
class _Masker:
    root: _Schema
    outline: bool
    cleared: bool
    is_result: bool = False

    def mask_object(self, value: _Schema, schemas: list[_Schema], *, closed: bool) -> dict[str, Any]:
        others = [
            other
            for schema in schemas
            for other in (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values())
            if isinstance(other, dict)
        ]
        masked = {}
        for key, item in value.items():
            declared = [each["properties"][key] for each in schemas if key in each.get("properties", ())]
            branches = [
                branch for schema in declared or others for branch in schema_branches(schema, self.root)
            ]
            undeclared = closed and not declared and not others
            switches = [branch["x-secret-if"] for branch in branches if "x-secret-if" in branch]
            suspect = switches and (not self.cleared or any(map(value.get, switches)))
            masked[key] = self._hide(item) if undeclared or suspect else self._mask(item, branches)
            if is_url_key(key):
                masked[key] = _without_credentials(masked[key])
        return masked

    def _mask(self, value: Any, schemas: list[_Schema]) -> Any:
        if value is not None and any(map(_is_secret, schemas)):
            return self._hide(value)
        if self.is_result and value is not None and not isinstance(value, dict | list):
            wanted = {str(schema["type"]) for schema in schemas if "type" in schema} - {"null"}
            if wanted and wanted <= {"object", "array"}:
                return MASK  # It stands for something that may have held a secret.
        if isinstance(value, str):
            return mask_urls(value)
        if not isinstance(value, dict | list):
            return value
        types = [schema["type"] for schema in schemas if "type" in schema]
        if types and not any(("object" if isinstance(value, dict) else "array") in each for each in types):
            return self._hide(value)  # Its schema describes something else, so nothing in it is declared.
        if isinstance(value, dict):
            return self.mask_object(value, schemas, closed=any("properties" in each for each in schemas))
        items = [
            branch
            for schema in schemas
            for item in (schema.get("items"), *schema.get("prefixItems", ()))
            for branch in schema_branches(item, self.root)
        ]
        return [self._mask(item, items) for item in value]

    def _hide(self, value: Any) -> Any:
        if self.outline and isinstance(value, dict):
            return dict.fromkeys(value, MASK)
        if self.outline and isinstance(value, list):
            return [MASK] * len(value)
        if self.outline and isinstance(value, str):
            return f"{MASK} ({len(value.encode()):,} bytes)"
        return MASK


def _without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_credentials(item) for item in value]
    return _URL_CREDENTIALS.sub(rf"\1{MASK}@", value) if isinstance(value, str) else value
