"""Ordinary mishaps, mixed on a seeded schedule. Each is a generator: it breaks something, yields, and mends it."""

import json
import random
import shutil
import signal
import time
from collections import Counter

HOUR, DAY, YEAR = 3600, 86_400, 365 * 86_400
LONG_SHARE = 0.015  # of the mishaps last for over a minute, so that there can be a blind one


def kill(process):
    process.kill()
    yield
    process.start()


def stop(process):
    process.process.terminate()
    process.process.wait(90)
    yield
    process.start()


def kill_broker(site):
    site.broker_killed_at.append(time.time())
    yield from kill(site.broker)


def freeze(process):
    process.process.send_signal(signal.SIGSTOP)
    yield
    process.process.send_signal(signal.SIGCONT)


def leap(site, seconds):
    site.shift_clock(seconds)
    yield
    site.shift_clock(0)


def slow_down(link, chance):
    link.bits_per_s, link.delay_s = chance.choice([9600, 16_000, 64_000]), chance.uniform(0.2, 2)
    yield
    link.bits_per_s, link.delay_s = None, 0.0


def cut(link, silently):
    link.cut(silently)
    yield
    link.restore()


def restore_folder(agent, chance):
    """Puts back an earlier image of the agent's folder, and sometimes takes a new one."""
    state, image = agent.folder / "state", agent.folder / "image"
    agent.kill()
    if image.exists() and chance.random() < 0.7:
        shutil.rmtree(state)
        shutil.copytree(image, state)
    else:
        shutil.rmtree(image, ignore_errors=True)
        shutil.copytree(state, image)
    yield
    agent.start()


def fill_journal(site):
    """A buffer that is larger than the journal's limit arrives while the database is down."""
    outage, start = kill(site.database), time.time() - HOUR
    next(outage)
    rows = [{"time": start + row / 100, "speed": 0, "rpm": 0} for row in range(8000)]
    site.client.publish("roadwatch/v1/vans/parked/telemetry", json.dumps(rows), qos=1)
    yield
    next(outage, None)


def send_junk(site, chance):
    now, name = time.time(), f"junk{chance.randrange(10**6)}"
    topic, payload = chance.choice(
        [
            (f"vans/{name}/telemetry", chance.randbytes(200)),
            (f"{name}/x/telemetry", b"{"),
            ("vans/van/status", b"[]"),
            ("vans/tracker/telemetry", json.dumps({"time": now + chance.choice([HOUR, YEAR, -now]), "speed": 9})),
            ("roads/feed-junk/telemetry", json.dumps([{"time": now, "device": f"{name}-{n}"} for n in range(500)])),
        ]
    )
    site.client.publish(f"roadwatch/v1/{topic}", payload)
    yield


def choose(site, chance):
    """A mishap's kind, the part that it occupies, and the mishap itself."""
    device = chance.choice(["van", "bridge"])
    agent, link = site.agents[device], site.links[device]
    weighted = [
        (3, "kill", site.server, kill(site.server)),
        (1 if site.broker else 0, "kill", site.broker, kill_broker(site)),
        (1 if site.broker else 0, "restart", site.broker, stop(site.broker)),
        (1, "restart", site.server, stop(site.server)),
        (3, "kill", site.database, kill(site.database)),
        (6, "kill", agent, kill(agent)),
        (2, "freeze", site.server, freeze(site.server)),
        (2, "freeze", site.database, freeze(site.database)),
        (12, "clock leap", "clock", leap(site, chance.choice([-1, 1]) * chance.choice([600, HOUR, DAY, YEAR]))),
        (12, "slow link", (link, "speed"), slow_down(link, chance)),
        (12, "dead link", link, cut(link, chance.random() < 0.5)),
        (6, "restored folder", agent, restore_folder(agent, chance)),
        (4, "full journal", site.database, fill_journal(site)),
        (12, "junk", object(), send_junk(site, chance)),
    ]
    return chance.choices(weighted, [weight for weight, *_ in weighted])[0][1:]


def mix(site, count, seed, apart_s=1.0, long_share=LONG_SHARE):
    """Mishaps overlap, but each part has one at a time. Returns how many of each kind there were."""
    chance, counts, under_way = random.Random(seed), Counter(), {}
    while counts.total() < count or under_way:
        time.sleep(chance.uniform(0, 2 * apart_s))
        for part, (ends, mishap) in list(under_way.items()):
            if time.monotonic() >= ends:
                next(mishap, None)
                del under_way[part]
        for process in (site.server, *site.agents.values()):
            assert process.running or process in under_way, process.log.read_text()[-3000:]
        kind, part, mishap = choose(site, chance)
        lasts = chance.uniform(65, 80) if chance.random() < long_share else chance.uniform(0, 5 * apart_s)
        if counts.total() < count and part not in under_way:
            next(mishap)
            counts[kind] += 1
            under_way[part] = time.monotonic() + lasts, mishap
    return counts
