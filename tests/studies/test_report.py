import shutil

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright
from plotly.graph_objects import Bar, Figure

from roadwatch.trainer.report import Report

MARKUP = '</script><a href="#x">a & b</a>'


def test_cells_are_formatted_by_type_or_as_asked():
    frame = pd.DataFrame({"rows": [12345], "score": [0.5], "share": [0.25], "gap": [np.nan], "kept": [True]})
    html = Report("Scores").table(frame, {"share": ".1%"}).html()
    assert all(f">{cell}</td>" in html for cell in ["12,345", "0.500", "25.0%", "–", "yes"])
    assert "<script" not in html


def test_a_browser_draws_the_report_from_one_file_and_shows_markup_as_text(tmp_path):
    report = Report(MARKUP).heading(MARKUP).text(MARKUP).warning(MARKUP).bullets([MARKUP])
    report.table(pd.DataFrame({MARKUP: [MARKUP]})).figure(Figure(Bar(x=[MARKUP], y=[1])))
    path = tmp_path / "report.html"
    path.write_text(report.html(), encoding="utf-8")
    requests, errors = [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())
        for selector in ["h1", "h2", "p", ".warning", "li", "th", "td", ".xtick text"]:
            assert page.locator(selector).first.text_content() == MARKUP
        assert page.locator("a").count() == 0
    assert requests == [path.as_uri()]
    assert errors == []
