"""Which names a price file may use, and which names mean the same model."""

import re

from runmeter.contract import limits

_DATE = re.compile(r"[-@](20\d\d-?)?(0[1-9]|1[0-2])-?(0[1-9]|[12]\d|3[01])")
# Google and Bedrock also address a model by a path that ends in its name.
_RESOURCE_PATH = re.compile(
    r"^(arn:aws[a-z-]*:bedrock:[^:]*:[^:]*:(foundation-model|inference-profile)/"
    r"|(projects/[^/]+/locations/[^/]+/)?(publishers/[^/]+/)?models/)"
)
# As in ft:gpt-4o-2024-08-06:organisation:suffix:id, where only the base model decides the price.
_FINE_TUNED = re.compile(r"(ft:[^:]+):")
_REGION_AND_TIER = re.compile(r"(?P<region>[a-z]{2,4}(-[a-z]+)+-[0-9]+)(_(?P<tier>.+))?")


def name(text: str) -> str:
    if not text or text != text.strip():
        raise ValueError(f"the name {text!a} is empty, or starts or ends with a space")
    if not text.isprintable():
        raise ValueError(f"the name {text!a} holds an invisible character")
    if "*" in text:
        raise ValueError("names are matched exactly, so * is no wildcard: list each as an alias")
    return text


def provider(text: str) -> str:
    if "/" in text:
        raise ValueError("a provider's name cannot hold a slash")
    return name(text)


def price_key(text: str) -> str:
    owner, slash, model = text.partition("/")
    if not slash:
        raise ValueError('a key is provider/model, such as "openai/gpt-4o-mini"')
    return f"{name(owner)}/{name(model)}"


def tier(text: str) -> str:
    if text.lower() in limits.STANDARD_TIERS:
        raise ValueError("the standard tier's rates go directly under the model's key")
    return _word(text, "a tier's name is one word, such as batch, flex, priority or fast")


def unit(text: str) -> str:
    return _word(text, "a unit's name is one word, such as requests, images or audio_seconds")


def region(text: str) -> str:
    return _word(text, "a region is one word, such as eu-west-1, or its beginning, such as eu")


def time_of_week(text: str) -> str:
    return _word(text, "the name of these times is one word, such as peak or weekend")


def _word(text: str, problem: str) -> str:
    if not re.fullmatch(limits.CODE_PATTERN, text):
        raise ValueError(problem)
    return text


def split_region(service_tier: str) -> tuple[str | None, str | None]:
    """`eu-west-1_flex` is the tier `flex` in the region `eu-west-1`."""
    found = _REGION_AND_TIER.fullmatch(service_tier)
    return (found["region"], found["tier"]) if found else (None, service_tier)


def spellings(model: str) -> tuple[str, ...]:
    """The names under which a model may be listed, the most exact one first."""
    tuned = _FINE_TUNED.match(model)
    return model, without_path(model), *(tuned.groups() if tuned else ())


def without_path(model: str) -> str:
    return _RESOURCE_PATH.sub("", model)


def split_date(model: str) -> tuple[str, str]:
    """gpt-4o-2024-08-06 is gpt-4o and 20240806. A name without a date has "" for it."""
    for found in _DATE.finditer(model):
        if found.end() == len(model):
            return model[: found.start()], re.sub(r"\D", "", found[0])
    return model, ""


def only_adds_a_date(model: str, release: str) -> bool:
    model, release = without_path(model), without_path(release)
    return release.startswith(model) and bool(_DATE.fullmatch(release, len(model)))
