"""The counters that the fold carries from batch to batch. Each is a row of its table."""

from dataclasses import dataclass

from runmeter.stream_processors.fold.totals import CostStatus, Totals, UsageStatus


@dataclass(slots=True)
class RunState(Totals):
    run_key: str = ""
    root_id: str = ""
    parent_key: str | None = None
    slot: int | None = None
    service: str | None = None
    # None while the run is known only from its children.
    agent: str | None = None
    producer: str | None = None

    started_at_ms: int | None = None
    start_digest: int | None = None
    last_event_at_ms: int | None = None
    events: int = 0
    last_sequence: int = -1
    call_steps: int = 0
    expected_calls: int = 0
    arrived_children: int = 0
    conflicted: bool = False
    call_conflicted: bool = False

    end_sequence: int | None = None
    finished_at_ms: int | None = None
    execution_status: str | None = None
    verification_status: str | None = None
    error_type: str | None = None
    iterations: int | None = None
    model_calls: int | None = None
    tool_calls: int | None = None
    children: int | None = None

    gap_count: int = 0
    usage_status: UsageStatus = "unavailable"
    cost_status: CostStatus = "unknown_usage"
    trace_status: str = "incomplete"

    def settle(self) -> None:
        """Derive the statuses from the counters."""
        finished = self.end_sequence is not None
        self.expected_calls = max(
            self.expected_calls, self.calls, self.call_steps, self.model_calls or 0
        )
        self.gap_count = max(self.last_sequence, 0) + 1 - self.events
        if finished:
            # A call that outlives its run ends after the last step, so its loss leaves no hole.
            self.gap_count = max(self.gap_count, self.expected_calls - self.calls)
        complete = finished and not self.gap_count and not self.conflicted
        self.trace_status = "complete" if complete else "incomplete"
        self.usage_status, self.cost_status = self.statuses(
            self.expected_calls, settled=finished and not self.call_conflicted
        )


@dataclass(slots=True)
class TurnState(Totals):
    id: str = ""
    customer: str | None = None
    started_at_ms: int = 0
    arrived_at_ms: int = 0
    active_at_ms: int = 0
    price_version: int | None = None
    pinned_hash: str | None = None

    service: str | None = None
    agent: str | None = None
    finished_at_ms: int | None = None
    execution_status: str | None = None
    verification_status: str | None = None
    error_type: str | None = None

    runs: int = 0
    expected_calls: int = 0
    gap_count: int = 0
    missing_children: int = 0
    incomplete_runs: int = 0
    unsettled_runs: int = 0
    usage_status: UsageStatus = "unavailable"
    cost_status: CostStatus = "unknown_usage"
    trace_status: str = "incomplete"

    user_id: str | None = None
    session_id: str | None = None
    owner: str | None = None
    origin: str | None = None
    trace_id: str | None = None
    platform: str | None = None
    endpoint: str | None = None
    conversation_id: str | None = None
    thread_id: str | None = None
    message_id: str | None = None
    job_id: str | None = None
    job_schedule: str | None = None
    job_creator: str | None = None
    job_target: str | None = None
    labels: str | None = None  # JSON

    def count(self, run: RunState, sign: int = 1) -> None:
        """Add a settled run's share. With a sign of -1, take it out before the run changes."""
        self.add_totals(run, sign)
        self.runs += sign
        self.expected_calls += sign * run.expected_calls
        if run.children:
            self.missing_children += sign * max(run.children - run.arrived_children, 0)
        if run.trace_status != "complete":
            self.gap_count += sign * run.gap_count
            self.incomplete_runs += sign
            if run.end_sequence is None or run.call_conflicted:
                self.unsettled_runs += sign

    def settle(self) -> None:
        """Derive the statuses from the counters."""
        complete = not (self.missing_children or self.incomplete_runs)
        self.trace_status = "complete" if complete else "incomplete"
        self.usage_status, self.cost_status = self.statuses(
            self.expected_calls, settled=not (self.missing_children or self.unsettled_runs)
        )
