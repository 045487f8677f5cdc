from django.utils import timezone

from leaderboard.ingest.kernel_sync import sync_catalogue
from leaderboard.models import RateWindow
from leaderboard.rankings.leaders import refresh_summaries
from leaderboard.scheduler.periodic import chore

chore(every_s=2, share_of_core=0.008)(sync_catalogue)
chore(every_s=1)(refresh_summaries)


@chore(every_s=600)
def forget_rate_windows() -> None:
    RateWindow.objects.filter(ends_at__lte=timezone.now()).delete()
