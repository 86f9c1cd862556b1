"""Writes two weeks of a made-up classifier of support tickets: last-week.csv, and this-week.csv.

Voice tickets were always hard. This week, long chats in German and French are cut short before the model sees them.
"""

import csv
import random

TOPICS = {"billing": "I was charged twice", "delivery": "my parcel is late", "refund": "I want my money back"}
COLUMNS = ["ticket_id", "hour", "channel", "lang", "plan", "length", "text", "label", "pred"]


def ticket(rng, number, is_broken):
    channel = rng.choice(["chat", "chat", "email", "web", "voice"])
    lang = rng.choice(["en", "en", "en", "de", "fr", "es", "it", "nl"])
    length = round(rng.lognormvariate(5.5, 0.8))
    label = rng.choice(list(TOPICS))
    pred = rng.choice(list(TOPICS)) if rng.random() < (0.2 if channel == "voice" else 0.06) else label
    if is_broken and channel == "chat" and lang in ("de", "fr") and length >= 500 and rng.random() < 0.9:
        pred = "delivery"
    text = f"Order {rng.randrange(10**6)}: {TOPICS[label]}"
    return [number, rng.randrange(24), channel, lang, rng.choice(["free", "plus", ""]), length, text, label, pred]


rng = random.Random(0)
for week, name in enumerate(["last-week.csv", "this-week.csv"]):
    with open(name, "w", newline="", encoding="utf-8") as file:
        rows = (ticket(rng, 100_000 * week + number, week == 1) for number in range(30_000))
        csv.writer(file, lineterminator="\n").writerows([COLUMNS, *rows])
