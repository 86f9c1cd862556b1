"""Write week1.csv and week2.csv into the current folder: made-up logs of a model that routes support messages.

In the second week, from its third day on, the Android app's refund requests are often taken for billing questions.
More of that week's messages also come from Asia, where the model has always been weaker.
"""

import csv
import datetime

import numpy as np

TOPICS = np.array(["billing", "delivery", "login", "refund"])
REGIONS = np.array(["americas", "asia", "europe"])
APPS = np.array(["android", "ios", "web"])
USERS, MESSAGES = 4000, 20_000
MONDAY = datetime.datetime(2026, 3, 2)

rng = np.random.default_rng(0)
for week, region_shares in enumerate([[0.45, 0.15, 0.4], [0.4, 0.25, 0.35]]):
    user = rng.integers(0, USERS, MESSAGES)
    region, app = rng.choice(REGIONS, USERS, p=region_shares)[user], rng.choice(APPS, USERS)[user]
    days = np.sort(rng.uniform(7 * week, 7 * week + 7, MESSAGES))
    # Some users write less clearly than others, so one user's rows are not independent.
    doubt = rng.beta(1, 9, USERS)[user] * np.where(region == "asia", 1.8, 1)
    label = rng.choice(TOPICS, MESSAGES)
    prediction = np.where(rng.random(MESSAGES) < doubt, rng.choice(TOPICS, MESSAGES), label)
    prediction[(days >= 9) & (app == "android") & (label == "refund") & (rng.random(MESSAGES) < 0.6)] = "billing"
    columns = {
        "time": [f"{MONDAY + datetime.timedelta(days=day):%Y-%m-%dT%H:%M:%SZ}" for day in days],
        "user": user + week * USERS,
        "region": region,
        "app": app,
        "label": label,
        "prediction": prediction,
    }
    with open(f"week{week + 1}.csv", "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
