"""The export of alerts as CSV."""

import csv
import io
from collections.abc import Iterator, Sequence

from roadwatch.console.core import Console, Group
from roadwatch.console.views.alerts import AlertFilter, find_alerts
from roadwatch.console.views.paging import Paging
from roadwatch.telemetry.text import as_text

_EXPORT_PAGE = 2000


def alerts_csv(console: Console, groups: Sequence[Group], wanted: AlertFilter) -> Iterator[str]:
    """Times are in each group's zone, with their offset."""
    zones = {group.name: group.settings.timezone for group in groups}
    yield (
        "\N{BYTE ORDER MARK}id,group,kind,detail,severity,device,driver,start,end,late,lat,lon,message,"
        "state,handled_by,handled_at,note\r\n"
    )
    cursor: str | None = ""
    while cursor is not None:
        page, text = find_alerts(console, groups, wanted, Paging(cursor, _EXPORT_PAGE), earlier=0), io.StringIO()
        writer = csv.writer(text)
        for alert in page.items:
            last = alert.actions[-1] if alert.actions else None
            start, end, handled = (
                time and time.astimezone(zones[alert.group]).isoformat(timespec="seconds")
                for time in (alert.start, alert.end, last and last.at)
            )
            cells = (
                *(alert.id, alert.group, alert.kind, alert.detail, alert.worst, alert.device, alert.driver, start, end),
                *(alert.late, alert.lat, alert.lon, alert.message, alert.state, last and last.by, handled),
                last and last.note,
            )
            writer.writerow(map(as_text, cells))
        yield text.getvalue()
        cursor = page.next
