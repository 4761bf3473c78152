"""A pack as a workbook, over HTTP, and as a step of a job."""

import hashlib
import io
from datetime import datetime

import openpyxl
import pytest

from conftest import HEADER

PACK = """title = "{entity.name}"
[[section]]
title = "Holdings"
sql = "select security_id, market_value, weight, effective_date from mart.position_details where entity_id = $entity"
formats = { weight = "0.0%" }
chart = "bar"
"""
ORDER = {"name": "brief", "entity": "F1", "date": "2024-01-31"}


@pytest.fixture
def built(project):
    project.write("packs/brief.toml", PACK)
    project.load("entities.csv", "entity_id,name\nF1,=1+1\n")
    project.load(
        "positions.csv", HEADER + "F1,2024-01-31,=A1,1,1000.25\nF1,2024-01-31,B,1,3000.75\nF2,2024-01-31,B,1,1\n"
    )
    project.run("build")
    return project


def test_a_workbook_has_real_numbers_formats_and_charts_and_no_formula(built):
    built.add_user("ann", "admin")
    answer = built.serve().http("POST", "/api/pack", "ann", json=ORDER | {"format": "xlsx"})
    assert answer.headers["Ruleoff-Commit"] == "3"
    sheet = openpyxl.load_workbook(io.BytesIO(answer.content))["Holdings"]
    assert [cell.value for cell in sheet[6]] == ["=A1", 1000.25, 0.25, datetime(2024, 1, 31)]
    assert [cell.number_format for cell in sheet[6]][1:3] == ["#,##0.00", "0.0%"]
    assert sheet["A1"].value == "=1+1"
    assert "f" not in {cell.data_type for row in sheet for cell in row}
    assert len(sheet._charts) == 1
    checksum = hashlib.sha256(answer.content).hexdigest()
    assert built.rows("select author, format, checksum from system.packs") == [f"ann,xlsx,{checksum}"]
    built.run("pack", "brief", "--entity", "F1", "--date", "2024-01-31", "--as-known", "3", "--output", "again.xlsx")
    assert (built.folder / "again.xlsx").read_bytes() == answer.content


def test_a_role_gets_only_its_own_funds_packs(built):
    built.append("ruleoff.toml", '[roles.one]\ncommands = ["sql"]\nentities = ["F1"]\n')
    built.add_user("olga", "one")
    server = built.serve()
    assert "1,000.25" in server.http("POST", "/api/pack", "olga", json=ORDER).text
    assert server.http("POST", "/api/pack", "olga", json=ORDER | {"entity": "F2"}).status_code == 403
    assert server.http("POST", "/api/pack", "olga", json=ORDER | {"name": "../ruleoff"}).status_code >= 400


def test_a_job_makes_the_packs_of_the_latest_close(built):
    built.append("ruleoff.toml", '[jobs.packs]\nsteps = ["pack brief"]\n')
    built.run("close", "--through", "2024-01-31")
    built.run("run", "packs")
    made = sorted(path.name for path in (built.folder / "out").iterdir())
    assert made == ["brief-F1-2024-01-31.html", "brief-F2-2024-01-31.html"]
