"""Every setting, with its type and meaning. The defaults are in conf/llmeval.yaml."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Struct

from llmeval.core.parse import about
from llmeval.core.types import Case

NO_SUBJECT = "(none)"
"""The `model` of settings that serve judges alone."""

APPLICATION_PREFIX = "app/"
"""How `model` names one of the `applications`."""

MAX_TRIES = 10_000

CALLING = ("timeout", "retries", "concurrency", "rpm", "prices", "prompt_cache")
"""The settings on how a model is called and billed, which change no reply."""

SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "max_tokens",
    "presence_penalty",
    "frequency_penalty",
    "stop",
    "seed",
    "reasoning_effort",
)


class Options(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Something that users write: its keys are its fields, and any other key is refused."""


class StructuredOutput(Options, frozen=True):
    """Asks the model for data that fits a schema, and fails any reply that does not."""

    schema: Annotated[dict[str, Any], about("A JSON Schema.")]
    format: Annotated[Literal["json", "yaml"], about("How metrics see the reply.")] = "json"


class Price(Options, frozen=True):
    """US dollars per million tokens."""

    input: Annotated[float, about("Per million prompt tokens.", ge=0)]
    output: Annotated[float, about("Per million reply tokens.", ge=0)]


class ApplicationSettings(Options, frozen=True, kw_only=True):
    """How to reach an application, by `url` or by `command`, and how to read its response."""

    url: Annotated[str, about("An HTTP endpoint. Its path and query take placeholders.")] | None = (
        None
    )
    method: Annotated[str, about("Default: POST.")] | None = None
    headers: Annotated[dict[str, str], about("HTTP headers, such as a token.")] = {}
    body: Annotated[Any, about("Data with placeholders. Default: {input, messages, session}.")] = (
        None
    )
    command: (
        Annotated[list[str], about("A program and its arguments. No shell is used.")] | None
    ) = None
    reply: Annotated[str, about("JMESPath to the reply. Default: the whole response.")] | None = (
        None
    )
    context: Annotated[str, about("JMESPath to what was retrieved.")] | None = None
    steps: Annotated[str, about("JMESPath to its steps or chat messages.")] | None = None
    state: Annotated[str, about("JMESPath to how things stood at the end.")] | None = None
    usage: Annotated[str, about("JMESPath to {input_tokens, output_tokens}.")] | None = None
    cost: Annotated[str, about("JMESPath to the cost in US dollars.")] | None = None
    finish_reason: Annotated[str, about("JMESPath to why its model stopped.")] | None = None
    files: Annotated[list[str], about("Further files that it is made of, as patterns.")] = []
    idempotent: (
        Annotated[bool, about("Whether a request does no harm if it arrives twice.")] | None
    ) = None


class Gate(Options, frozen=True):
    """A bound that each variant must meet, on some of its cases or on one of its metrics."""

    tags: Annotated[list[str], about("Only cases with one of these tags. Default: all.")] = []
    metric: Annotated[str, about("A metric's name, as reports show it.")] | None = None
    min_pass_rate: Annotated[float, about("The share that must pass.", gt=0, le=1)] | None = None
    min_mean: Annotated[float, about("The metric's lowest mean that passes.")] | None = None
    max_mean: Annotated[float, about("The metric's highest mean that passes.")] | None = None

    def covers(self, case: Case) -> bool:
        """Whether a case has one of the tags, if there are any."""
        return not self.tags or any(tag in case.tags for tag in self.tags)

    @property
    def label(self) -> str:
        """Such as `tags safety, min_pass_rate 1`."""
        given = {name: getattr(self, name) for name in self.__struct_fields__}
        given["tags"] = " or ".join(self.tags) or None
        return ", ".join(
            f"{name} {value:.12g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in given.items()
            if value is not None
        )


class ModelSettings(Options, frozen=True, kw_only=True):
    """Which model to call, where, and with what parameters: the same for subjects and judges."""

    model: Annotated[
        str,
        about(
            "A litellm name, local/<hub repo or .gguf>, python/<file>:<function>, app/<name>, "
            "or recorded.",
            min_length=1,
        ),
    ]
    api_base: Annotated[str, about("The endpoint's URL.")] | None = None
    api_key: Annotated[str, about("Replaces the provider's environment variable.")] | None = None
    timeout: Annotated[float, about("Seconds that a request or a metric may take.", gt=0, le=10**6)]
    retries: Annotated[int, about("Further attempts after a passing fault.", ge=0, le=100)]
    concurrency: Annotated[int, about("Requests in flight per endpoint.", ge=1)] | Literal["auto"]
    rpm: Annotated[float, about("Requests a minute per endpoint.", gt=0)] | None = None
    prices: Annotated[dict[str, Price], about("Prices by model name.")] = {}
    prompt_cache: Annotated[bool, about("Have the provider cache what prompts share.")] = True
    providers: Annotated[list[Any], about("<file>:<function>s that resolve model names.")] = []
    applications: Annotated[
        dict[str, ApplicationSettings], about("HTTP endpoints and commands, for model=app/<name>.")
    ] = {}

    temperature: Annotated[float, about("Sampling temperature.", ge=0)] | None = None
    top_p: Annotated[float, about("Nucleus sampling.", ge=0, le=1)] | None = None
    top_k: Annotated[int, about("Sample among this many tokens.")] | None = None
    max_tokens: Annotated[int, about("The longest reply, reasoning included.", ge=1)] | None = None
    presence_penalty: Annotated[float, about("Discourages tokens already used.")] | None = None
    frequency_penalty: Annotated[float, about("Discourages frequent tokens.")] | None = None
    stop: Annotated[list[str], about("Text that ends the reply.")] | None = None
    seed: Annotated[int, about("The first try's seed; each later try adds 1.")] | None = None
    reasoning_effort: Annotated[str, about("Such as low, medium or high.")] | None = None
    extra: Annotated[dict[str, Any], about("Other parameters, passed on as they are.")] = {}
    structured_output: StructuredOutput | None = None
    tools: Annotated[list[dict[str, Any]], about("Tools that the model may call.")] = []

    @property
    def application(self) -> ApplicationSettings | None:
        """The one of the `applications` that `model` names, if any."""
        if not self.model.startswith(APPLICATION_PREFIX):
            return None
        return self.applications.get(self.model.removeprefix(APPLICATION_PREFIX))

    @property
    def sampling(self) -> dict[str, Any]:
        """The sampling parameters that are set."""
        return {name: value for name in SAMPLING if (value := getattr(self, name)) is not None}

    @property
    def token_limit(self) -> int | None:
        """The user's own limit on a reply's tokens, under any of its names."""
        return self.max_tokens or token_limit_in(self.extra)


def token_limit_in(extra: dict[str, Any]) -> int | None:
    """A limit on a reply's tokens that the setting `extra` passes to a provider."""
    limits = map(extra.get, ("max_completion_tokens", "max_output_tokens")) if extra else ()
    return next((limit for limit in limits if isinstance(limit, int)), None)


IMPLEMENTATIONS = ("python", "result")
"""The keys of a tool that say how llmeval answers its calls. No model is sent them."""


def tool_fields(tool: dict[str, Any]) -> dict[str, Any]:
    """A tool's keys, whether they stand at its top or under `function`."""
    inner = tool.get("function")
    return tool | inner if isinstance(inner, dict) else tool


def tool_schema(tool: Mapping[str, Any]) -> tuple[str, Any]:
    """The key under which a tool's fields have the schema of its arguments, and that schema."""
    keys = "parameters", "input_schema", "inputSchema"
    return next(((key, tool[key]) for key in keys if tool.get(key)), ("", {}))


def tool_definition(tool: dict[str, Any]) -> dict[str, Any]:
    """A tool as a model is told of it."""
    return {
        key: tool_definition(value) if key == "function" and isinstance(value, dict) else value
        for key, value in tool.items()
        if key not in IMPLEMENTATIONS
    }


class UserRole(Options, frozen=True):
    """Whom a simulated user plays. The setting `user` holds these keys and its model's settings."""

    goal: Annotated[str, about("What the user wants. May hold <<placeholders>>.", min_length=1)]
    persona: Annotated[str, about("Who the user is. May hold <<placeholders>>.")] = ""
    max_turns: Annotated[int, about("The most messages that it sends.", ge=1, le=1000)] = 8


class Settings(ModelSettings, frozen=True, kw_only=True):
    """One variant's settings, after every file and override has had its say."""

    n_tries: Annotated[int, about("Samples per case.", ge=1, le=MAX_TRIES)]
    rule: Annotated[str, about("majority, all, any, 3/5, 3 of 5 or 80%.")]
    min_pass_rate: Annotated[float, about("The share of cases that must pass.", gt=0, le=1)]
    gates: Annotated[list[Gate], about("Further bounds, by tag or by metric.")] = []
    judge_model: (
        Annotated[str | dict[str, Any], about("A name, or a mapping of model settings.")] | None
    ) = None
    step_limit: Annotated[int, about("The most model calls in a tool loop.", ge=1, le=10_000)] = 20
    user: (
        Annotated[dict[str, Any], about("A simulated user: goal, persona, max_turns, model.")]
        | None
    ) = None
    vars: Annotated[dict[str, Any], about("Variables shared by all cases.")] = {}

    dataset: Annotated[str, about("A file of cases.")] | None = None
    columns: Annotated[
        dict[str, str], about("Maps a variable to its column, or a path in one.")
    ] = {}
    inputs: (
        Annotated[list[str], about("The columns that the subject gets. Default: all.")] | None
    ) = None
    rows: (
        Annotated[str, about("JMESPath to the list of rows in a JSON or YAML dataset.")] | None
    ) = None
    header: Annotated[
        bool | list[str], about("For a table with no header: false, or its columns' names.")
    ] = True
    keep_rows: Annotated[
        list[int],
        about("The numbers of a table's rows that are cases, but look like totals or notes."),
    ] = []
    sheet: Annotated[str, about("The worksheet of an .xlsx dataset.")] | None = None
    encoding: Annotated[str, about("A text dataset's encoding, such as cp1252.")] | None = None
    cases: Annotated[list[str], about("Run only cases with these names; * matches any.")] = []
    tags: Annotated[list[str], about("Run only cases with one of these tags.")] = []
    exclude_examples: Annotated[
        bool, about("Leave out cases that the prompt shows as examples.")
    ] = False
    failed_in: Annotated[int, about("Run only cases that did not pass in this run.")] | None = None
    sample: Annotated[int, about("Run this many cases, drawn at random.", ge=1)] | None = None
    sample_seed: Annotated[int, about("Chooses another sample.")] = 0

    group_tries: Annotated[bool, about("Ask for a case's tries in one request.")]
    early_stop: Annotated[bool, about("Stop sampling a case once its verdict is certain.")]
    cache: Annotated[bool, about("Reuse replies stored by earlier runs.")]
    batch: Annotated[bool, about("Use batch jobs: half the price, but up to a day.")] = False
    budget: Annotated[float, about("US dollars for the whole run.", ge=0)] | None = None
    engine: Annotated[Literal["local", "ray"], about("Where the work is done.")]
    ray_address: Annotated[str, about("The Ray cluster to join.")] | None = None
    ray_workers: Annotated[int, about("Default: one for each free CPU.", ge=1)] | None = None
