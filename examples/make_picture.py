"""Make docs/report.png: the HTML report for a small model on scikit-learn's handwritten digits.

Run `python examples/make_picture.py`. It needs the `dev` extra, and `chromium` on the PATH.
"""

import io
import shutil
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import classtally as ct

PICTURE = Path(__file__).parent.parent / "docs" / "report.png"
NAMES = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-pings"]


def report() -> str:
    images, digits = load_digits(return_X_y=True)
    # Few training rows, so that there are mistakes to look at.
    x_train, x_test, y_train, y_test = train_test_split(images, digits, train_size=100, stratify=digits, random_state=0)
    model = LogisticRegression(max_iter=1000).fit(x_train, y_train)
    accumulator = ct.Accumulator(dict(enumerate(NAMES)), confusion=True)
    result = accumulator.update_proba(y_test, model.predict_proba(x_test)).result()
    return result.report("html", title="Logistic regression on handwritten digits")


def main() -> None:
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or sys.exit("chromium is not on the PATH.")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        page = Path(folder, "report.html")
        page.write_text(report())
        tab = driver.chromium.launch(executable_path=chromium, args=OFFLINE).new_page()
        tab.set_viewport_size({"width": 1000, "height": 600})
        tab.goto(page.as_uri())
        screenshot = tab.screenshot(full_page=True)
    # A palette keeps the file small.
    Image.open(io.BytesIO(screenshot)).convert("RGB").quantize(256).save(PICTURE, optimize=True)
    print(f"Wrote {PICTURE}")


if __name__ == "__main__":
    main()
