"""Price files as text: in a fixed order, one fact a line, so that they diff well."""

from collections.abc import Iterator

from runmeter.pricing.files import table_path, toml_path, toml_string
from runmeter.pricing.model import ModelPrices, PriceFile


def to_toml(contents: PriceFile) -> str:
    lines = [f"version = {contents.version}"]
    if contents.provider_aliases:
        lines += ["", "[provider_aliases]"]
        for provider, aliases in sorted(contents.provider_aliases.items()):
            lines.append(f"{toml_path([provider])} = {_array(aliases)}")
    for key, model in sorted(contents.prices.items()):
        lines += _model(key, model)
    return "\n".join(lines) + "\n"


def _model(key: str, model: ModelPrices) -> Iterator[str]:
    for tier, threshold, rates in model.tables():
        yield f"\n[{toml_path(table_path(key, tier, threshold))}]"
        for name, rate in rates.by_name().items():
            yield f"{name} = {rate:_}"
        if rates is model and model.aliases:
            yield f"aliases = {_array(model.aliases)}"


def _array(names: list[str]) -> str:
    if len(names) == 1:
        return f"[{toml_string(names[0])}]"
    return "[\n" + "".join(f"    {toml_string(name)},\n" for name in names) + "]"
