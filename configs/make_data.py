"""Write the starters' data, which needs no download: python configs/make_data.py [FOLDER]

All but python-help.txt is generated here from a seed. It shows what a format looks like and that a network
learns, and says nothing about accuracy on real data.
"""

import csv
import io
import json
import math
import sys
from collections.abc import Iterable, Iterator
from datetime import date, datetime, timedelta
from pathlib import Path
from pydoc_data.topics import topics
from random import Random

Row = dict[str, object]

ASPECTS = ["food", "service", "room", "view", "music", "garden"]
OPINIONS = {
    True: ["good", "great", "lovely", "superb", "pleasant", "charming"],
    False: ["bad", "poor", "awful", "dull", "dreadful", "shabby"],
}
REQUESTS = {
    "travel": [
        "book a train from {place} to {place} {day}",
        "how do i get to {place}",
        "{day} i go to {place}",
    ],
    "weather": ["will it rain in {place} {day}", "how cold is {place}", "forecast for {day} near {place}"],
    "order": ["bring me {dish} {day}", "order {dish} and {dish}", "i want {dish} in {place}"],
    "search": ["tell me about {place}", "tell me about {dish}", "look up {place}", "look up {dish}"],
}
DAYS = ["today", "tomorrow", "next week", "on friday", "this evening", "in two days"]
ENDINGS = {"place": ["ton", "burg", "ford", "mouth"], "dish": ["ini", "otto", "ella", "oni"]}
MORSE = {"a": ".-", "e": ".", "i": "..", "m": "--", "n": "-.", "o": "---", "r": ".-.", "s": "...", "t": "-"}
MONTHS = "January February March April May June July August September October November December"


def python_help() -> str:
    """The text behind Python's own help(), without its indentation, rules and blank lines."""
    lines = (" ".join(line.split()) for topic in dict.fromkeys(topics.values()) for line in topic.split("\n"))
    return "".join(f"{line}\n" for line in lines if any(map(str.isalpha, line)))


def sentence(random: Random, aspect: str, liked: bool, negations: float = 0.3) -> str:
    """Some are negated, so that counting words is not enough."""
    negated = random.random() < negations
    opening = random.choice(["the", "the", "sadly or not , the", "we thought the", "to be fair the"])
    degree = "not" if negated else random.choice(["very", "quite", "really"])
    return f"{opening} {aspect} was {degree} {random.choice(OPINIONS[liked != negated])} ."


def reviews(random: Random) -> Iterator[Row]:
    """A sentence a line, each on another aspect. `verdict` is the opinion on the aspect called `focus`."""
    for number in range(2500):
        aspects = random.sample(ASPECTS, random.choice([1, 3, 3, 5]))
        liked = {aspect: random.random() < 0.5 for aspect in aspects}
        share, focus = sum(liked.values()) / len(liked), random.choice(list(liked))
        yield {
            "id": number,
            "review": "\n".join(sentence(random, *opinion) for opinion in liked.items()),
            "sentiment": "positive" if share > 0.5 else "negative",
            "stars": round(1 + 4 * share + random.gauss(0, 0.2), 1),
            "praised": ";".join(aspect for aspect in liked if liked[aspect]),
            "focus": focus,
            "verdict": "liked" if liked[focus] else "disliked",
        }


def pairs(random: Random) -> Iterator[Row]:
    for _ in range(3000):
        aspect, other = random.sample(ASPECTS, 2)
        liked, relation = random.random() < 0.5, random.choice(["agrees", "contradicts", "unrelated"])
        claims = {"agrees": (aspect, liked), "contradicts": (aspect, not liked)}
        claim = claims.get(relation, (other, random.random() < 0.5))
        yield {
            "premise": sentence(random, aspect, liked, negations=0),
            "claim": sentence(random, *claim, negations=0),
            "relation": relation,
        }


def slot_words(random: Random, slot: str) -> list[str]:
    """Nearly every name is new, and only its ending tells a place from a dish."""
    if slot == "day":
        return random.choice(DAYS).split()
    stem = "".join(random.choice(letters) for letters in ("bdklmnprstv", "aeiou", "bdklmnprstv"))
    return [*random.choice([[], [], ["little"], ["old"]]), stem + random.choice(ENDINGS[slot])]


def request(random: Random) -> tuple[list[str], list[str], str]:
    """Its words, their BIO tags, and its intent."""
    intent, words, tags = random.choice(list(REQUESTS)), [], []
    for part in random.choice(REQUESTS[intent]).split():
        slot = part.strip("{}")
        filled = [part] if slot == part else slot_words(random, slot)
        words += filled
        tags += ["O"] if slot == part else [f"B-{slot}", *[f"I-{slot}"] * (len(filled) - 1)]
    return words, tags, intent


def requests(random: Random) -> Iterator[Row]:
    for _ in range(1500):
        words, tags, intent = request(random)
        yield {"text": " ".join(words), "slots": tags, "intent": intent}


def requests_conll(random: Random) -> str:
    sentences = (zip(*request(random)[:2], strict=True) for _ in range(1500))
    return "\n".join("".join(f"{word} {tag}\n" for word, tag in tagged) for tagged in sentences)


def motions_ts(random: Random) -> str:
    """Three noisy channels. The activities differ in pace, or in which channel leads."""
    activities = {"walk": (0.3, 1), "run": (0.7, 1), "climb": (0.3, -1), "rest": (0.0, 0)}
    lines = ["@problemName motions", "@univariate false", f"@classLabel true {' '.join(activities)}", "@data"]
    for _ in range(600):
        name = random.choice(list(activities))
        (pace, lag), phase = activities[name], random.uniform(0, math.tau)
        angles = [phase + pace * step for step in range(random.randint(30, 80))]
        channels = (
            ",".join(f"{math.sin(angle + lag * channel) + random.gauss(0, 0.7):.2f}" for angle in angles)
            for channel in range(3)
        )
        lines.append(":".join([*channels, name]))
    return "\n".join(lines) + "\n"


def events(random: Random) -> Iterator[Row]:
    """A row an event, in order of time. Users who churn come less often, and complain more toward the end."""
    rows: list[Row] = []
    for user in range(1200):
        plan = random.choice(["free", "pro"])
        churned = random.random() < (0.45 if plan == "free" else 0.2)
        time, count = datetime(2024, 1, 1) + timedelta(days=random.randrange(60)), random.randint(4, 24)
        for step in range(count):
            unrest = churned * step / count
            idle = random.expovariate(1 / (2 + 4 * unrest))
            time += timedelta(minutes=1 + round(idle * 1440))
            event = random.choices(["login", "search", "purchase", "complaint"], [5, 3, 2, 0.3 + 4 * unrest])[
                0
            ]
            amount = round(random.lognormvariate(3, 1), 2) if event == "purchase" else ""
            happened = {"time": str(time), "event": event, "amount": amount, "idle_days": round(idle, 2)}
            rows.append(
                {"user": f"u{user:04}", **happened, "plan": plan, "churned": "yes" if churned else "no"}
            )
    yield from sorted(rows, key=lambda row: str(row["time"]))


def hourly(random: Random) -> Iterator[Row]:
    """Load follows the hour, the weekend and the cold."""
    weather = 0.0
    for hour in range(24 * 180):
        time = datetime(2024, 1, 1) + timedelta(hours=hour)
        weather = 0.99 * weather + random.gauss(0, 0.4)
        daylight = -math.cos(math.tau * (time.hour - 2) / 24)
        temperature, workday = 10 + weather + 3 * daylight, int(time.weekday() < 5)
        load = 500 + (80 + 40 * workday) * daylight - 6 * temperature + random.gauss(0, 8)
        yield {"time": time, "load": round(load, 1), "temperature": round(temperature, 1), "workday": workday}


def morse(random: Random) -> Iterator[Row]:
    """The loudness of a keyed tone, with uneven timing and noise."""
    for _ in range(1200):
        text, keyed = "".join(random.choices(list(MORSE), k=random.randint(1, 6))), [0, 0]
        for letter in text:
            for mark in MORSE[letter]:
                keyed += [1] * ((2 if mark == "." else 5) + random.randrange(2)) + [0, 0]
            keyed += [0] * random.randint(3, 5)
        yield {"signal": [round(level + random.gauss(0, 0.15), 2) for level in keyed], "text": text}


def dates(random: Random) -> Iterator[Row]:
    for _ in range(2500):
        day = date(1950, 1, 1) + timedelta(days=random.randrange(36500))
        month = MONTHS.split()[day.month - 1]
        forms = [f"{day.day} {month} {day.year}", f"{month[:3]} {day.day}, {day.year}", f"{day:%d.%m.%Y}"]
        yield {"written": random.choice(forms), "iso": day}


def table(rows: Iterable[Row], delimiter: str = ",") -> str:
    listed, text = list(rows), io.StringIO()
    writer = csv.DictWriter(text, list(listed[0]), delimiter=delimiter, lineterminator="\n")
    writer.writeheader()
    writer.writerows(listed)
    return text.getvalue()


def jsonl(rows: Iterable[Row]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows)


def files() -> dict[str, str]:
    return {
        "python-help.txt": python_help(),
        "reviews.csv": table(reviews(Random(1))),
        "pairs.tsv": table(pairs(Random(1)), "\t"),
        "requests.jsonl": jsonl(requests(Random(1))),
        "requests.conll": requests_conll(Random(1)),
        "motions.ts": motions_ts(Random(1)),
        "events.csv": table(events(Random(1))),
        "hourly.csv": table(hourly(Random(1))),
        "morse.jsonl": jsonl(morse(Random(1))),
        "dates.tsv": table(dates(Random(1)), "\t"),
    }


def main() -> None:
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parent.parent / "build"
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files().items():
        (folder / name).write_text(text, encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
