"""Names, durations and counts as text for people."""


def terminal_text(value: object) -> str:
    """Control characters are spelled out, so that a name cannot steer the terminal."""
    text = "-" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration_text(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds < 1000:
        return f"{milliseconds:.0f} ms"
    if milliseconds < 60_000:
        return f"{milliseconds / 1000:.1f} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def calls_and_charges(calls: int, charges: int, noun: str = "call") -> str:
    """Charges are named only if there are any."""
    if calls and charges:
        return f"{counted(calls, noun)} and {counted(charges, 'charge')}"
    return counted(charges, "charge") if charges else counted(calls, noun)
