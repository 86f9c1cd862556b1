"""Write digits.csv: cross-validated predictions of two small models on scikit-learn's handwritten digits.

The images and their true labels are from the UCI Optical Recognition of Handwritten Digits data set, by
E. Alpaydin and C. Kaynak. The column `ink` says whether an image has more ink than the median one.
"""

import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

NAMES = np.array("zero one two three four five six seven eight nine".split())

images, digits = load_digits(return_X_y=True)
ink = images.sum(axis=1)
columns = {
    "id": range(len(digits)),
    "ink": np.where(ink > np.median(ink), "heavy", "light"),
    "label": NAMES[digits],
    "prediction": NAMES[cross_val_predict(LinearDiscriminantAnalysis(), images, digits, cv=5)],
    "naive_bayes": NAMES[cross_val_predict(GaussianNB(), images, digits, cv=5)],
}
with Path(__file__).with_name("digits.csv").open("w", newline="") as file:
    csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
