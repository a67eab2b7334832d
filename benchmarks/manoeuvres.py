"""Manoeuvres under other mountings, rates and biases, and from simulated phones with real vibration.

python -m benchmarks.manoeuvres [DATA_FOLDER]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter
from scipy.spatial.transform import Rotation

from benchmarks.labelled_runs import CHANGES, SETS, LabelledRuns, turned
from roadwatch.models.driving.state import KMH_PER_G_SECOND
from roadwatch.readers.column_maps import load_map
from roadwatch.readers.recordings import read_recording
from roadwatch.telemetry.readings import Readings
from tests.driving.drives import START, detect, seconds, without
from tests.driving.phones import HERTZ, X_UP, Journey, journey, phone, receiver, together

ROOT = Path(__file__).parents[1]
PHONES = {
    "x up, no gravity": {"mounting": X_UP, "gravity": False},
    "the same, levelling in 5 s": {"mounting": X_UP, "gravity": False, "levelling_s": 5},
    "askew, with gravity": {"mounting": Rotation.random(rng=1), "gyroscope": True},
}


def harsh(readings):
    return [alert for alert in detect(readings).alerts if alert.kind.startswith(("harsh_", "suspected_"))]


def labelled(runs):
    print("F1 with the shipped constants (Ferreira, Saboor); manoeuvre_search gives the cross-validated figure")
    print("  as recorded:", runs.f1(runs.counts()).round(2))
    for name, change in CHANGES.items():
        print(f"  {name}:", runs.f1(runs.counts(change)).round(2))


def tilts(runs):
    print("\nA phone picked up for 3 s, simulated over those runs' quiet stretches (target with GPS: none)")
    stretches = [
        without(readings[(readings.time >= start) & (readings.time <= start + 20)], "yaw_rate")
        for _, readings, _ in runs.runs
        for start in np.arange(readings.time[0], readings.time[-1] - 20, 20)
    ]
    quiet = [stretch for stretch in stretches if not harsh(stretch)]
    for degrees in (20, 30, 45, 90):
        alone = followed = 0
        for number, stretch in enumerate(quiet):
            angle = np.radians(degrees) * np.interp(stretch.time - stretch.time[0], [12, 12.7, 14.3, 15], [0, 1, 1, 0])
            tilted = turned(stretch, Rotation.from_rotvec(np.outer(angle, (np.cos(number), np.sin(number), 0))))
            fixes = receiver(journey(20), seed=number)
            fixes = Readings.of(fixes.time - START + stretch.time[0], stretch.device[0], **fixes.columns)
            alone += bool(harsh(tilted))
            followed += bool(harsh(together(tilted, fixes)))
        print(f"  by {degrees} degrees: an alert in {alone} of {len(quiet)} with no GPS, and in {followed} with it")


def curitiba_trips(data):
    """Each unbroken stretch of real fixes, with the motion that they imply if the receiver is 1 s late."""
    fixes, _ = read_recording([data / "curitiba"], load_map(ROOT / "examples" / "maps" / "curitiba.toml"))
    for device in sorted(set(fixes.device)):
        own = without(fixes[fixes.device == device], "speed_limit")
        for rows in np.split(np.arange(len(own)), np.flatnonzero(np.diff(own.time) > 3) + 1):
            time, speed, heading = (
                own.time[rows] - own.time[rows[0]],
                *(own.column(n)[rows] for n in ("speed", "heading")),
            )
            if len(rows) < 60 or np.isnan(speed).any():
                continue
            fine = np.arange(1, time[-1], 1 / HERTZ)
            turns = np.where(np.minimum(speed[1:], speed[:-1]) > 10, (np.diff(heading) + 180) % 360 - 180, 0)
            turns = median_filter(np.nan_to_num(turns), 3)  # no car follows one wrong heading
            speeds, course = (
                gaussian_filter1d(np.interp(fine, time, values), 0.5 * HERTZ, mode="nearest")
                for values in (speed, np.radians(np.append(0, np.cumsum(turns))))
            )
            forward, left = np.array([np.gradient(speeds), -np.gradient(course) * speeds]) * HERTZ / KMH_PER_G_SECOND
            yield Readings.of(START + time + 0.003, "van", **own[rows].columns), Journey(speeds, forward, left)


def ordinary(data, vibrations):
    trips = list(curitiba_trips(data))
    hours = sum(len(truth.speed) for _, truth in trips) / HERTZ / 3600
    print(f"\nCuritiba's real fixes with a simulated phone at 10 Hz, {hours:.1f} h: alerts an hour (target: 0.5)")
    print(f"  the fixes alone: {sum(len(harsh(fixes)) for fixes, _ in trips) / hours:.2f}")
    for source, vibration in vibrations.items():
        for name, options in PHONES.items():
            samples = [phone(truth, vibration=vibration, seed=n, **options) for n, (_, truth) in enumerate(trips)]
            found = [
                alert for own, (fixes, _) in zip(samples, trips, strict=True) for alert in harsh(together(own, fixes))
            ]
            print(f"  {name}, {source}'s vibration: {len(found) / hours:.2f}", [alert.message for alert in found][:9])
        print(f"    the last with no GPS: {sum(len(harsh(own)) for own in samples) / hours:.1f}")


def open_road(aggressive, seed):
    """Half an hour of motorway or secondary road that begins at speed, and the harsh manoeuvres planted in it."""
    random, cruise = np.random.default_rng(seed), (120, 85)[seed % 2]
    legs, planted, speed = [20], [], cruise
    while (now := sum(np.ravel(leg)[0] for leg in legs)) < 1800:
        side = random.choice([-1, 1])
        if speed < cruise - 10:
            rate = random.uniform(0.04, 0.12)
            legs.append(((cruise - speed) / KMH_PER_G_SECOND / rate, rate))
            speed = cruise
        elif aggressive and random.random() < 0.15:
            size = random.uniform(0.3, 0.42) if cruise > 100 else random.uniform(0.38, 0.5)
            if random.random() < 0.6:
                planted.append((now, "harsh_braking"))
                legs.append((22 / KMH_PER_G_SECOND / size, -size))
                speed -= 22
            else:
                planted.append((now, "harsh_cornering"))
                legs.append((random.uniform(3, 6), 0, side * (size + 0.05)))
        elif random.random() < 0.35:
            rate, loss = random.uniform(0.04, 0.2), random.uniform(5, 25)
            legs.append((loss / KMH_PER_G_SECOND / rate, -rate))
            speed -= loss
        else:
            legs.append((random.uniform(5, 40), 0, side * random.uniform(0.04, 0.2 if cruise > 100 else 0.28)))
        legs.append(random.uniform(10, 30))
    return journey(*legs, speed=cruise, easing_s=0.25), planted


def separation(vibrations):
    print("\nSimulated motorways and secondary roads, 2 h of each driver, with a receiver 1 to 2 s late")
    drives = [
        (style, seed, *open_road(style == "aggressive", seed))
        for style in ("normal", "aggressive")
        for seed in range(4)
    ]
    setups = {"GPS alone": None} | {
        f"{name}, {source}'s vibration": options | {"vibration": vibration}
        for source, vibration in vibrations.items()
        for name, options in PHONES.items()
    }
    for name, options in setups.items():
        counts = Counter()
        for style, seed, truth, planted in drives:
            fixes = receiver(truth, lag_s=1 + seed / 3, seed=seed)
            found = harsh(together(fixes, phone(truth, seed=seed, **options)) if options else fixes)
            counts[style] += len(found)
            counts["planted"] += len(planted)
            counts["named"] += sum(
                any(a.kind == kind and abs(seconds(a.start) - at) < 6 for a in found) for at, kind in planted
            )
        print(
            f"  {name}: {counts['normal'] / 2:.1f} an hour if normal, {counts['aggressive'] / 2:.1f} if aggressive;"
            f" {counts['named']} of {counts['planted']} found with their kind"
        )


def main():
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT.parent / "shared" / "data"
    runs = LabelledRuns(data)
    vibrations = {name.title(): runs.vibration(name) for name in SETS}
    labelled(runs)
    tilts(runs)
    ordinary(data, vibrations)
    separation(vibrations)


if __name__ == "__main__":
    main()
