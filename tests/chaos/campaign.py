"""Rounds of: commit, fault, check, perhaps commit again, sync, check."""

import itertools
from collections import Counter
from dataclasses import dataclass, field
from random import Random

from tests.chaos import checks
from tests.chaos.world import World

_ROUNDS_A_WORLD = 12  # then a new one, so that first syncs are struck too
_TRIES = 8


@dataclass
class Tally:
    struck: Counter = field(default_factory=Counter)  # by the fault's name
    commands: Counter = field(default_factory=Counter)
    missed: int = 0  # the run ended before the chosen moment came; it was checked all the same
    kills: int = 0
    mid_run: int = 0  # kills that left a run begun and not finished in the store
    commits: int = 0
    violations: list = field(default_factory=list)


def play(world, fault, command):
    """One round. Gives whether the fault struck, and whether it left a run unfinished."""
    struck = fault.strike(world, command)
    unfinished = bool(world.rows("SELECT 1 FROM runs WHERE outcome = 'running'"))
    for check in checks.AT_ANY_TIME:
        check(world)
    if world.random.random() < 0.5:
        world.history.push()
    if world.random.random() < 0.2 and (name := world.some_config_map()):
        world.tamper(name, 0)
    for check in checks.AFTER_RECOVERY:
        check(world)
    return struck, unfinished


def campaign(servers, faults, seed, say=lambda _line: None):
    """Plays each fault until it has struck. A violation is noted, and ends only its world."""
    tally, waiting = Tally(), [(fault, 1) for fault in reversed(faults)]
    for number in itertools.takewhile(lambda _: waiting, itertools.count()):
        with World(servers, f"world-{number}", Random(f"{seed}/{servers.lane}/{number}")) as world:
            if not servers.usual:
                world.sync()
                world.history.push()
                world.sync()
                world.history.push()
            _live_through(world, waiting, tally, lambda line, n=number: say(f"{servers.lane}, world {n}: {line}"))
            tally.commits += len(world.history.commits)
    return tally


def _live_through(world, waiting, tally, say):
    for _ in range(min(_ROUNDS_A_WORLD, len(waiting))):
        fault, tries = waiting.pop()
        command = world.random.choice(fault.commands)
        try:
            struck, unfinished = play(world, fault, command)
        except AssertionError as violation:
            logs = "".join(process.err[-1500:] for process in world.processes)
            tally.violations.append(f"{world.history.home}, {fault.name}, gitops {command}: {violation}\n{logs}")
            say(f"VIOLATION {tally.violations[-1][:600]}")
            return
        say(f"{fault.name}, gitops {command}{'' if struck else ' (missed)'}")
        if struck:
            tally.struck[fault.name] += 1
            tally.commands[command] += 1
            tally.kills += fault.kills
            tally.mid_run += fault.kills and unfinished
        else:
            tally.missed += 1
            waiting += [(fault, tries + 1)] if tries < _TRIES else []
        world.history.push()
