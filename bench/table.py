"""The table of ratios, from pytest-benchmark's JSON. Run `python -m bench.table races.json`.

The best round of each contender is compared. A missed target is marked, and fails nothing.
"""

import argparse
import json
from pathlib import Path
from typing import NamedTuple

OURS = "classtally"


class Race(NamedTuple):
    """The records of one group that the table shows."""

    work: str
    ours: dict
    peers: list[dict]


def seconds(record):
    return record["stats"]["min"] * record["extra_info"].get("scale", 1)


def races(records):
    groups = {}
    for record in records:
        groups.setdefault(record["group"], []).append(record)
    for work, members in groups.items():
        peers = [record for record in members if record["extra_info"]["role"] == "peer"]
        ours = [record for record in members if record["extra_info"]["role"] != "peer"]
        if not ours:  # the race failed
            continue
        slowest = max(ours, key=seconds)
        if peers and slowest["extra_info"]["fastest_only"]:
            peers = [min(peers, key=seconds)]
        yield Race(work, slowest, peers)


def _figure(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def _duration(time, rows):
    if rows:
        return f"{_figure(time / rows * 1e9)} ns/row"
    if time >= 1:
        return f"{_figure(time)} s"
    if time >= 1e-3:
        return f"{_figure(time * 1e3)} ms"
    return f"{_figure(time * 1e6)} µs"


def _verdict(is_met, target):
    return target if is_met else f"{target}: **missed**"


def _limit(value, unit, limit):
    return "" if limit is None else _verdict(value <= limit, f"≤ {limit:g} {unit}")


def _target(speed_up, bound, prefix=""):
    if bound is None:
        return ""
    text = f"{_figure(bound)}× faster" if bound >= 1 else f"≤ {1 / bound:.3g}× the time"
    return _verdict(speed_up >= bound, prefix + text)


def _time_rows(race):
    own = seconds(race.ours)
    rows = race.ours["extra_info"].get("rows")
    limit = _limit(own, "s", race.ours["extra_info"]["limit"])
    work = race.work if race.ours["name"] == OURS else f"{race.work}: {race.ours['name']}"
    if not race.peers:
        yield work, _duration(own, rows), "", "", limit
    for peer in race.peers:
        speed_up = seconds(peer) / own
        ratio = f"{_figure(speed_up)}× faster" if speed_up >= 1 else f"{_figure(1 / speed_up)}× the time"
        wanted = peer["extra_info"]
        targets = [limit, _target(speed_up, wanted["faster"]), _target(speed_up, wanted["goal"], "goal ")]
        beside = f"{peer['name']}: {_duration(seconds(peer), rows)}"
        yield work, _duration(own, rows), beside, ratio, "; ".join(filter(None, targets))


def _figure_row(work, value, unit, limit, beside):
    return work, f"{_figure(value)} {unit}", beside, "", _limit(value, unit, limit)


def render(records):
    rows = [("work", OURS, "beside", "ratio", "target"), ("---",) * 5]
    for race in races(records):
        if race.ours["extra_info"]["role"] != "probe":
            rows.extend(_time_rows(race))
        for record in records:
            if record["group"] == race.work:
                rows.extend(_figure_row(**figure) for figure in record["extra_info"]["figures"])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path, help="a file from --benchmark-json or --benchmark-save")
    run = json.loads(parser.parse_args().path.read_text(encoding="utf-8"))
    machine = run["machine_info"]
    versions = ", ".join(f"{name} {version}" for name, version in machine["packages"].items())
    print(f"{machine['cpu'].get('count')} cores, Python {machine['python_version']}, {versions}\n")
    print(render(run["benchmarks"]))


if __name__ == "__main__":
    main()
