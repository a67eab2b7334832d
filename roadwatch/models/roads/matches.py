"""The matcher's answer for a reading."""

import numpy as np

MATCH = np.dtype(
    [
        ("track", "i8"),
        ("row", "i8"),  # of the batch: the reading that brought this answer about, or NONE
        ("time", "f8"),
        ("speed", "f8"),  # as it was given
        ("way", "i8"),  # in this network, or NONE where the reading is on no road
        ("way_id", "i8"),  # OpenStreetMap's, or 0
        ("confidence", "f8"),  # the share of belief that the way has, from 0 to 1
        ("arc", "i8"),
        ("along", "f8"),
        ("lat", "f8"),
        ("lon", "f8"),
        ("metres", "f8"),  # by road from the track's previous reading, or NaN
        ("limit", "f8"),  # km/h; NaN where it is unknown, and infinite where the map says that there is none
        ("limit_source", "i1"),
        ("kind", "i1"),
        ("bridge", "?"),
        ("tunnel", "?"),
        ("ferry", "?"),
    ],
    align=True,
)
