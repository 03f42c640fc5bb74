"""JSON Schemas, checked when they are given and applied without fetching anything."""

from typing import Any

from llmeval.core.errors import ConfigError, suggest


class Schema:
    """A user's schema. `where` is the place that an error in it names."""

    def __init__(self, schema: dict[str, Any], where: str) -> None:
        import jsonschema
        import referencing

        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ConfigError(
                f"{where} is not a JSON Schema: at {error.json_path}, {error.message}."
            ) from None
        _refuse_misspellings(schema, {*kind.VALIDATORS, *_ANNOTATIONS}, where)
        # With a registry of its own, a validator does not download what `$ref` points to.
        self._validator = kind(
            schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER
        )

    def problem(self, data: Any) -> str | None:
        """Why the data does not fit, if it does not."""
        from jsonschema.exceptions import best_match

        if error := best_match(self._validator.iter_errors(data)):
            return f"at {error.json_path}, {error.message[:300]}"
        return None


_ANNOTATIONS = (
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("definitions", "then", "else", "minContains", "maxContains", "discriminator"),
    *("contentEncoding", "contentMediaType", "contentSchema", "propertyOrdering", "nullable"),
)
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_NESTED = ("items", "prefixItems", "additionalProperties", "anyOf", "allOf", "oneOf", "not")


def _refuse_misspellings(schema: Any, keywords: set[str], where: str) -> None:
    """A validator ignores a keyword that it does not know, so `requird` would pass anything."""
    if isinstance(schema, list):
        for item in schema:
            _refuse_misspellings(item, keywords, where)
    for key, value in schema.items() if isinstance(schema, dict) else ():
        if key == "$ref" and not str(value).startswith("#"):
            raise ConfigError(f'{where} refers to "{value}". Put that schema under "$defs".')
        if key in _BY_NAME:
            _refuse_misspellings(list(value.values()), keywords, where)
        elif key in _NESTED:
            _refuse_misspellings(value, keywords, where)
        elif key not in keywords and not key.startswith(("$", "x-")):
            hint = suggest(key, sorted(keywords))
            raise ConfigError(f'{where} has an unknown keyword "{key}". {hint}')
