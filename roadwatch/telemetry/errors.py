"""Errors that a user can act on. Commands print them without a traceback."""


class RoadwatchError(Exception):
    """Something outside the program went wrong, such as a server or a disk. Exit status 1."""


class InputError(RoadwatchError, ValueError):
    """Bad usage or input. The message names the file, the line and the cause. Exit status 2."""


class UnreadableError(ValueError):
    """A value that cannot be read. The message completes a sentence that starts with the value: "is not a number"."""
