"""JSON Lines."""

import json

import pytest

import classtally as ct


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ('{"y": "a", "pred": "a", "Region": "us"}', {"by": "region"}),
        ('{"y": "a", "pred": "a", "m.r": "us"}', {"by": "m.r"}),
        ('{"y": "a", "pred": "a"} {"y": "b", "pred": "b"}', {"skip_bad": True}),
        ('{"y": 1.0, "pred": 1}', {"literal": True}),
        ('{"y": "\ufeffa", "pred": "a"}', {}),
    ],
)
def test_a_lines_verdict_does_not_depend_on_its_neighbours(write, line, options):
    plain = json.dumps({"y": "z", "pred": "z", "region": "eu", "m": {"r": "eu"}})
    odd = '{"y": "z", "pred": "z", "region": "eu", "m": {"r": "eu"}, "loss": NaN}'
    states = [
        ct.score_files(write("\n".join(lines), "log.jsonl"), **options).to_bytes()
        for lines in ([plain, line, plain], [odd, line, odd], [plain, odd, line])
    ]
    assert states[0] == states[1] == states[2]
