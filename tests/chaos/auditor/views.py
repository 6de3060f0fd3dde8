"""What each view of usage must hold, row by row. A call has its `cost` and `version` by now."""

from collections import defaultdict
from datetime import UTC, datetime

from tests.chaos.auditor.books import is_reported, micro_usd

TOKENS = [
    f"{kind}_tokens" for kind in ("input", "output", "cache_read", "cache_write", "reasoning")
]


def total(calls, name):
    """None if no call has it."""
    amounts = [call[name] for call in calls if call.get(name) is not None]
    return sum(amounts) if amounts else None


def totals(runs, *, whole):
    """Of a run, a turn or a series. `whole`: there can be no calls but those that they made."""
    calls = [call for run in runs for call in run.calls]
    made, reported = sum(run.calls_made for run in runs), sum(map(is_reported, calls))
    unpriced = sum(is_reported(call) and call["cost"] is None for call in calls)
    if whole and reported == made:
        usage_status, cost_status = "reported", "unknown_price" if unpriced else "known"
    else:
        usage_status, cost_status = "partial" if reported else "unavailable", "unknown_usage"
    nothing = 0 if whole and not made else None
    sums = {name: total(calls, name) if calls else nothing for name in (*TOKENS[:2], "cost")}
    known = sums.pop("cost")
    return sums | {
        "call_count": made,
        "calls_without_usage": made - reported,
        "calls_without_price": unpriced,
        "usage_status": usage_status,
        "cost_status": cost_status,
        "cost_micro_usd": micro_usd(known) if cost_status == "known" else None,
        "known_cost_micro_usd": None if known is None else micro_usd(known),
        "known_cost_pico_usd": known,
    }


def only(row, *names):
    return {name: row[name] for name in names}


def ending(run):
    end = run.end or {}
    status = end.get("execution_status")
    outcome = status and ("ok" if status == "completed" else "error")
    return {"outcome": outcome, "execution_status": status, "error_type": end.get("error_type")}


def is_whole(family):
    return all(run.end and not run.missing_children for run in family)


def attribution(family, name):
    return next((run.events[0].says.get(name) for run in family if 0 in run.events), None)


def call_rows(runs):
    for run in runs:
        for call in run.calls:
            yield {
                "run_key": run.key,
                "root_id": run.root,
                "service": run.service,
                "agent": run.header["agent"],
                "customer": run.header.get("customer"),
                "finished_at_ms": call["at_ms"],
                "cost_pico_usd": call["cost"],
                **only(call, "sequence", "provider", "model", "duration_ms"),
                **{name: call.get(name) for name in (*TOKENS, "stop_reason")},
                "CASE WHEN cost_status = 'known' THEN price_version END": call["version"],
            }


def summary_rows(runs, rates):
    for run in runs:
        if run.end:
            sums = totals([run], whole=True)
            yield {
                "run_key": run.key,
                **ending(run),
                **only(run.end, "iterations", "tool_calls"),
                "finished_at_ms": run.end["at_ms"],
                "trace_status": "complete" if run.complete else "incomplete",
                "gap_count": run.known_missing,
                "reported_model_calls": sums["call_count"] - sums["calls_without_usage"],
                "unreported_model_calls": sums["calls_without_usage"],
                **only(sums, *TOKENS[:2], "usage_status", "cost_micro_usd", "cost_status"),
                "price_version": rates.version(run.header),
            }


def open_rows(runs):
    for run in runs:
        if not run.end:
            yield {
                "run_key": run.key,
                "producer": run.producer,
                "events": len(run.events),
                "gap_count": run.known_missing,
                "calls": len(run.calls),
                **only(totals([run], whole=False), "known_cost_micro_usd"),
            }


def turn_rows(turns, rates):
    for key, by_key in turns.items():
        family = by_key.values()
        header = next(run.header for run in family if run.header)
        calls = [call for run in family for call in run.calls]
        complete = is_whole(family) and all(run.complete for run in family)
        yield {
            "id": key,
            "service": by_key[key].service,
            "customer": header.get("customer"),
            "session_id": attribution(family, "session_id"),
            **ending(by_key[key]),
            "run_count": len(family),
            **totals(family, whole=is_whole(family)),
            **{name: total(calls, name) for name in TOKENS[2:]},
            "trace_status": "complete" if complete else "incomplete",
            "gap_count": sum(run.known_missing for run in family),
            "missing_children": sum(run.missing_children for run in family),
            "price_version": rates.version(header),
        }


def series_rows(turns, id_name):
    """Of sessions or of jobs."""
    series = defaultdict(list)
    for key, by_key in turns.items():
        if series_id := attribution(by_key.values(), id_name):
            series[series_id].append(key)
    for series_id, keys in series.items():
        runs = [run for key in keys for run in turns[key].values()]
        sums = totals(runs, whole=is_whole(runs))
        del sums["known_cost_pico_usd"]
        errors = sum(ending(turns[key][key])["outcome"] == "error" for key in keys)
        yield {id_name: series_id, "turn_count": len(keys), "error_count": errors, **sums}


def spend_rows(runs, time_column, period_ms, *, nothing=None):
    slices = defaultdict(list)
    for run in runs:
        for call in run.calls:
            start = datetime.fromtimestamp(call["at_ms"] // period_ms * period_ms // 1000, UTC)
            who = run.service, run.header["agent"], run.header.get("customer")
            slices[start, *who, call["provider"], call["model"]].append(call)
    for key, calls in slices.items():
        names = time_column, "service", "agent", "customer", "provider", "model"
        sums = {name: total(calls, name) for name in (*TOKENS, "duration_ms")}
        sums["known_cost_pico_usd"] = total(calls, "cost")
        yield {
            **dict(zip(names, key, strict=True)),
            "calls": len(calls),
            "calls_without_usage": sum(not is_reported(call) for call in calls),
            "calls_without_price": sum(is_reported(c) and c["cost"] is None for c in calls),
            "failed_calls": sum(call.get("stop_reason") == "error" for call in calls),
            **{name: nothing if amount is None else amount for name, amount in sums.items()},
            **{n.replace("tokens", "samples"): sum(n in call for call in calls) for n in TOKENS},
        }
