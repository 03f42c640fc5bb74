"""JSON Schemas, checked when they are given and applied without fetching anything."""

from collections.abc import Iterator
from typing import Any

from llmeval.core.errors import ConfigError, suggest


class Schema:
    """A user's JSON Schema, ready to validate data. Raises ConfigError if it is faulty."""

    def __init__(self, schema: dict[str, Any], where: str) -> None:
        import jsonschema
        import referencing.exceptions
        from referencing.jsonschema import DRAFT202012

        dialect = {"$schema": str(schema.get("$schema", ""))}
        kind = jsonschema.validators.validator_for(dialect, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ConfigError(
                f"{where} is not a JSON Schema: at {error.json_path}, {error.message}."
            ) from None
        resource = DRAFT202012.create_resource(schema)
        resolver = referencing.Registry().resolver_with_root(resource)
        keywords = {*kind.VALIDATORS, *_ANNOTATIONS}
        formats = {*kind.FORMAT_CHECKER.checkers, *_UNCHECKED_FORMATS}
        for key, value in _keywords(resource):
            # A validator ignores what it does not know, so `requird` would pass anything.
            if key not in keywords and not key.startswith(("$", "x-")):
                hint = suggest(key, sorted(keywords))
                raise ConfigError(f'{where} has an unknown keyword "{key}". {hint}')
            if key == "format" and value not in formats:
                hint = suggest(value, sorted(formats))
                raise ConfigError(f'{where} has the format "{value}", which is not known. {hint}')
            if key == "$ref":
                try:
                    resolver.lookup(value)
                except (referencing.exceptions.Unresolvable, ValueError):
                    raise ConfigError(
                        f'{where} refers to "{value}". Put that schema under "$defs".'
                    ) from None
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
_UNCHECKED_FORMATS = (  # from JSON Schema, OpenAPI and Pydantic; these may have no checker
    *("duration", "hostname", "idn-hostname", "iri", "iri-reference", "uri-template"),
    *("json-pointer", "relative-json-pointer", "int32", "int64", "float", "double", "byte"),
    *("password", "binary", "base64", "base64url", "path", "file-path", "directory-path", "color"),
    *("name-email", "multi-host-uri", "json-string", "time-delta", "fraction", "zoneinfo"),
    *(f"uuid{version}" for version in range(1, 9)),
    *(f"ipv{v}{kind}" for v in ("4", "6", "any") for kind in ("address", "interface", "network")),
)


def _keywords(resource: Any) -> Iterator[tuple[str, Any]]:
    """Each keyword, with its value, of a schema and of every schema within it."""
    if isinstance(resource.contents, dict):
        yield from resource.contents.items()
        for inner in resource.subresources():
            yield from _keywords(inner)
