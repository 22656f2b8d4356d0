"""Work out `run.status` and `run.info` from the times and the status records of a run's files."""

import copy
import itertools
import math
import os
import time
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tbwriter._errors import BadValueError
from tbwriter._format.events import parse_event
from tbwriter._format.records import leading_payloads
from tbwriter._format.status import ENDINGS, SYSTEM, Report, report_of
from tbwriter._read.processes import is_alive
from tbwriter._read.restarts import Outline
from tbwriter._signals import ignoring
from tbwriter._storage import event_files, store_of, writer_of

Reports = Mapping[str, Report]  # one for each attempt, by its token; "" is for the run itself

_LEADING_RECORDS = 4
_DEFAULT_TIMEOUT = 300.0


class FileFacts(NamedTuple):
    location: str
    outline: Outline
    first_time: float  # of its first summary; 0 if there is no usable one
    reports: Reports


class Life(NamedTuple):
    status: str
    info: dict[str, Any]


def merged(earlier: Reports, later: Iterable[Report]) -> Reports:
    """Later fields replace earlier ones, so that heartbeats take no memory."""
    reports = dict(earlier)
    for report in later:
        token = report.fields.get("attempt", "")
        known = reports[token].fields if token in reports else {}
        reports[token] = Report(report.wall_time, {**known, **report.fields})
    return reports


def life_of(files: Iterable[FileFacts]) -> Life:
    """`files` are in the order written."""
    times: list[float] = []
    last_times: dict[str, float] = {}  # by writer
    writers: dict[str, str] = {}  # by attempt
    reports: list[Report] = []
    resumed_unrecorded = False
    for location, outline, first_time, own in files:
        last = outline.last_time if outline.last_summary >= 0 else outline.began
        times += [moment for moment in (first_time, last) if moment > 0]
        if not (own or reports):
            continue
        writer = writer_of(os.path.basename(location))
        last_times[writer] = last
        reports += own.values()
        for token in own.keys() - writers.keys() - {""}:
            writers[token], resumed_unrecorded = writer, False
        if outline.resumed_at is not None and writer not in writers.values():
            resumed_unrecorded = True
    info: dict[str, Any] = {"first_write": min(times), "last_write": max(times)} if times else {}
    if not reports:
        return Life("unknown", info)
    attempts = []
    for token, report in merged({}, reports).items():
        info |= {key: report.fields[key] for key in ("id", "role") if key in report.fields}
        if "changed_hparams" in report.fields:
            info["changed_hparams"] = report.fields["changed_hparams"]
        if token:
            attempts.append(_attempt(report, last_times[writers[token]]))
    if not attempts:
        return Life("unknown", copy.deepcopy(info))
    info["attempts"] = attempts
    if resumed_unrecorded:
        return Life("unknown", copy.deepcopy(info))
    info |= {key: attempts[-1][key] for key in ("error", "traceback") if key in attempts[-1]}
    return Life(attempts[-1]["status"], copy.deepcopy(info))


def _attempt(report: Report, last_logged: float) -> dict[str, Any]:
    heard, fields = report
    start, timeout = fields.get("start", heard), fields.get("timeout", _DEFAULT_TIMEOUT)
    status, end = fields.get("ending"), heard
    if status not in ENDINGS:
        alive = is_alive(fields.get("process", {}))
        if alive is None:
            alive = time.time() - heard <= timeout
        status = "running" if alive else "killed"
        if math.isfinite(last_logged) and 0 < last_logged - heard <= timeout:
            end = last_logged
    details = {k: fields[k] for k in ("error", "traceback", "changed_hparams") if k in fields}
    return {**fields.get("provenance", {}), "start": start, "end": end, "status": status, **details}


def holds_system_metrics(directory: str) -> bool:
    """Whether a run's first file begins with the record of `system_metrics=True`."""
    with ignoring(OSError, BadValueError):
        for location in event_files(directory)[:1]:
            with store_of(location).open(location) as (read, size):
                for _, payload in itertools.islice(leading_payloads(read, size), _LEADING_RECORDS):
                    report = report_of(parse_event(payload))
                    if report and report.fields.get("role") == SYSTEM:
                        return True
    return False
