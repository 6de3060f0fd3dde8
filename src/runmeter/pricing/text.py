"""Price files as text: in a fixed order, one fact a line, so that they diff well."""

from runmeter.pricing.files import table_path, toml_path, toml_string
from runmeter.pricing.model import ModelPrices, PriceFile


def to_toml(contents: PriceFile) -> str:
    blocks = [f"version = {contents.version}\n"]
    if providers := sorted(contents.provider_aliases.items()):
        lines = [f"{toml_path([provider])} = {_array(names)}\n" for provider, names in providers]
        blocks.append("[provider_aliases]\n" + "".join(lines))
    blocks += [model_to_toml(key, model) for key, model in sorted(contents.prices.items())]
    return "\n".join(blocks)


def model_to_toml(key: str, model: ModelPrices) -> str:
    blocks = []
    for tier, threshold, rates in model.tables():
        lines = [f"[{toml_path(['prices', key, *table_path(tier, threshold)])}]\n"]
        lines += [f"{name} = {rate:_}\n" for name, rate in rates.by_name().items()]
        if rates is model and model.aliases:
            lines.append(f"aliases = {_array(model.aliases)}\n")
        blocks.append("".join(lines))
    return "\n".join(blocks)


def _array(names: list[str]) -> str:
    if len(names) == 1:
        return f"[{toml_string(names[0])}]"
    return "[\n" + "".join(f"    {toml_string(name)},\n" for name in names) + "]"
